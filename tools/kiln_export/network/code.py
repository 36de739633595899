"""Collects the pieces of C++ that the steps write: types, members, loads and calls."""

from collections.abc import Callable

from ..graph import Node
from ..header import LAYOUTS, TYPES, Style, array, braces, npy, prepared_inline, sums_array
from ..layer import Element, Layer, Parameter, Quantization
from ..names import identifiers, in_comment
from .arena import Arena
from .arithmetic import affine_code
from .graph import Network, Step, Tensor
from .places import dense_strides, order_of, same_strides, strides_of

# Above this many weights, packing a layer at compile time would pass the compilers' default limits.
_MOST_CONSTEVAL_WEIGHTS = 4096
_MOST_CONSTEVAL_POINTWISE = 2**14  # No transform applies to these.
_LINE = 120


class Code:
    def __init__(self, network: Network, arena: Arena, style: Style) -> None:
        self.style = style
        self.types: list[str] = []
        self.members: list[str] = []
        self.loads: list[str] = []  # Calls, each of which gives a status.
        self.packs: list[str] = []  # Those of the constructor, for inline weights.
        self.scratches: list[str] = []
        self.files: dict[str, bytes] = {}
        self.weight_bytes = 0
        self._arena = arena
        self._names = identifiers(dict.fromkeys(main_node(step) for step in network.steps if step.nodes))
        self._taken: set[str] = set()
        self._views: dict[str, str] = {}
        self._constants: dict[Tensor, str] = {}
        self._lines: list[str] = []
        self._top = 0
        self._blocks = {step: self._block(step) for step in network.steps}
        self.calls = sum(map(self.has_call, network.steps))

    def has_call(self, step: Step) -> bool:
        return self._blocks[step][1] is not None

    def _block(self, step: Step) -> tuple[list[str], str | None]:
        self._lines, self._top = [], self._arena.tops[step]
        call = step.write(self)
        return self._lines, call

    def body(self, after: Callable[[Step], list[str]] = lambda _: []) -> str:
        """The statements of all the steps, which keep their status in `s`."""
        lines = []
        for step, (views, call) in self._blocks.items():
            if call:
                nodes = dict.fromkeys(step.nodes)
                comment = wrapped(", ".join(f"{node.kind} {in_comment(node.name)}" for node in nodes), "// ")
                lines += ["", *([f"// {comment}"] if step.nodes else []), *views]
                lines += [wrapped(f"if (s.ok()) s = {call};", "    "), *after(step)]
        return "\n".join(f"    {line}".rstrip() for line in "\n".join(lines).split("\n"))

    def name(self, step: Step) -> str:
        """A new name for a step's operator, and for its members to start with."""
        name = self._names[main_node(step)] if step.nodes else "step"
        name += f"_step{len(self._taken)}" if name in self._taken else ""
        self._taken.add(name)
        return name

    def layout(self, tensor: Tensor) -> str:
        dims, strides = tensor.dims, strides_of(tensor)
        if not strides:
            return LAYOUTS[self.style.layout]
        for name in sorted(("channels_first", "channels_last"), key=lambda each: each != self.style.layout):
            if same_strides(dims, strides, dense_strides(dims, order_of(name, len(dims)))):
                return LAYOUTS[name]
        # An axis of size 1 has no stride of its own. Tensors that differ only there must have the same type.
        reach = max(size * stride for size, stride in zip(dims, strides, strict=True) if size > 1)
        listed = (strides[i] if size > 1 else 1 if i == 1 else reach for i, size in enumerate(dims))
        return f"kiln::strided<{', '.join(map(str, listed))}>"

    def spec(self, tensor: Tensor) -> str:
        return f"kiln::spec<{TYPES[tensor.element]}, {self.layout(tensor)}, {', '.join(map(str, tensor.dims))}>"

    def view(self, tensor: Tensor) -> str:
        """An expression for a tensor, which is declared before the current call if it is new."""
        if tensor.values is not None:
            if tensor not in self._constants:
                parameter = Parameter.rounded(tensor.element, tensor.values)
                self._constants[tensor] = self.constant(f"constant_{len(self._constants)}", parameter)
            return self._constants[tensor]
        where = self.locate(tensor)
        if where.startswith("a."):
            return where
        if where not in self._views:
            self._views[where] = f"t{len(self._views) + 1}"
            self._lines.append(f"const auto {self._views[where]} = {where};")
        return self._views[where]

    def locate(self, tensor: Tensor) -> str:
        """An expression for a tensor that needs no declaration."""
        assert tensor.place
        buffer, offset, spec = tensor.place.buffer, tensor.place.offset, self.spec(tensor)
        if not buffer.argument:
            return f"memory.at<{spec}>({self.start(tensor)})"
        if offset == 0 and buffer.dims == tensor.dims and self.layout(tensor) == LAYOUTS[self.style.layout]:
            return f"a.{buffer.argument}"
        view = "const_view" if buffer.argument.startswith("src") else "view"
        return f"kiln::{view}<{spec}>(a.{buffer.argument}.data(){f' + {offset}' if offset else ''})"

    def start(self, tensor: Tensor) -> int:
        """In the arena."""
        assert tensor.place
        return int(tensor.place.buffer.start + tensor.place.offset * tensor.element.dtype.itemsize)

    def operator(self, name: str, kind: str, *arguments: str) -> str:
        """Declares the type `kiln::kind<arguments...>`, and returns its name."""
        self.types.append(wrapped(f"using {name} = kiln::{kind}<{', '.join(map(_one_line, arguments))}>;", "    "))
        return f"layers::{name}"

    def forward(self, op: str, scratch_pass: str, arguments: dict[str, str]) -> str:
        """A call to an operator, with the part of the arena that is free at this step as its scratch."""
        self.scratches.append(f"kiln::scratch_from<{self._top}, {op}, kiln::pass::{scratch_pass}>")
        listed = arguments | {"scratch": f"memory.from({self._top})"}
        return f"{op}::forward({{{', '.join(f'.{name} = {value}' for name, value in listed.items())}}}, executor)"

    def member(self, declaration: str) -> None:
        self.members.append(f"  {declaration}")

    def array(self, name: str, parameter: Parameter) -> str:
        """A std::array in the header, however the weights are stored."""
        self.weight_bytes += parameter.values.nbytes
        self.members.append(array(_member(name), parameter))
        return _member(name)

    def constant(self, name: str, parameter: Parameter) -> str:
        """A channels-first tensor, in the header or in the file `name`. A vector is one value for each channel."""
        spec = self.spec(Tensor((1, *parameter.values.shape)[-max(parameter.values.ndim, 2) :], parameter.element))
        spec = spec.replace("channels_last", "channels_first")
        if self.style.inline:
            return f"kiln::const_view<{spec}>({self.array(name, parameter)})"
        self.member(f"kiln::static_tensor<{spec}> {_member(name)};")
        self.loads.append(f"kiln::load_npy({self._file(name, parameter)}, {_member(name)})")
        return _member(name)

    def packed(self, name: str, weights: Parameter) -> str:
        """The packed weights of the operator `name`."""
        op, member = f"layers::{name}", f"{name}_weights"
        plain = self.array(f"{name}.plain", weights) if self.style.inline else ""
        most = _MOST_CONSTEVAL_POINTWISE if max(weights.values.shape[2:]) == 1 else _MOST_CONSTEVAL_WEIGHTS
        if plain and weights.values.size <= most:
            self.member(f"static constexpr auto {member} = {op}::pack({plain});")
            return member
        self.member(f"kiln::static_tensor<{op}::packed> {member};")
        if plain:
            self.packs.append(f"{op}::pack({plain}, {member})")
        else:
            self.loads.append(f"load_packed<{op}>({self._file(f'{name}.weights', weights)}, {member})")
        return member

    def quantization(self, name: str, q: Quantization) -> str:
        scales = self.array(f"{name}.weight_scales", Parameter(Element.FLOAT, q.weight_scales))
        last = f", .dst = {affine_code(q.dst)}" if q.dst else ""
        return f"{{.src = {affine_code(q.src)}, .weight_scales = {scales}{last}}}"

    def prepared(self, name: str, layer: Layer, q: Quantization) -> str:
        """All the constants of the integer-only operator `name`."""
        op, member, weights = f"layers::{name}", f"{name}_prepared", layer.parameters["weights"]
        given = [f".quantization = {self.quantization(name, q)}"]
        if q.sums is not None:
            self.weight_bytes += q.sums.nbytes
            self.members.append(sums_array(f"{name}_bias", q.sums))
            given.insert(0, f".bias = {name}_bias")
        plain = self.array(f"{name}.plain", weights) if self.style.inline else "plain"
        arguments = braces([f".weights = {plain}", *given], indent=8)
        if self.style.inline:
            self.members.append(prepared_inline(member, op, arguments, layer))
            return member
        self.member(f"kiln::static_tensor<{op}::prepared> {member};")
        use = f"[&](const auto& plain) {{ return {op}::prepare({arguments}, {member}); }}"
        self.loads.append(f"load_weights<{op}>({self._file(f'{name}.weights', weights)}, {use})")
        return member

    def _file(self, name: str, parameter: Parameter) -> str:
        self.weight_bytes += parameter.values.nbytes
        self.files[f"{self.style.name}/{name}.npy"] = npy(parameter.values)
        return f'folder / "{name}.npy"'


def main_node(step: Step) -> Node:
    """The layer among the nodes that were fused with it."""
    layers = ("Conv", "Gemm", "MatMul", "Pool")
    return next((node for node in step.nodes if any(word in node.kind for word in layers)), step.nodes[0])


def _member(name: str) -> str:
    return name.replace(".", "_")


def _one_line(text: str) -> str:
    return " ".join(text.split()).replace("{ ", "{")


def wrapped(text: str, indent: str) -> str:
    """Broken after commas."""
    lines = [""]
    for piece in text.split(", "):
        if lines[-1] and len(lines[-1]) + len(piece) + 7 > _LINE:
            lines[-1:] = [lines[-1] + ",", indent + piece]
        else:
            lines[-1] += f", {piece}" if lines[-1] else piece
    return "\n".join(lines)
