"""Puts the steps' code into the class of a network, a stream or a tiled network, and that into a header."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from string import Template

from ..header import spec_type
from ..names import in_comment
from .arena import Arena
from .code import Code, wrapped
from .graph import Network, Step, Tensor, with_entry
from .stream import Stream
from .tiles import TileAxis

_LOAD = """\
  /// Reads the weights from the folder that the exporter wrote, and packs them.
  kiln::file_status load([[maybe_unused]] const std::filesystem::path& folder) {{
    kiln::file_status s{{}};
{calls}
    loaded_ = s.ok();
    return s;
  }}"""

_LOAD_PACKED = """\
  template <class Op, class Use>
  static kiln::file_status load_weights(const std::filesystem::path& file, Use use) {
    kiln::tensor<typename Op::weights> plain;
    const kiln::file_status s = kiln::load_npy(file, plain);
    return s.ok() ? kiln::file_status{use(plain)} : s;
  }

  template <class Op>
  static kiln::file_status load_packed(const std::filesystem::path& file, kiln::view<typename Op::packed> to) {
    return load_weights<Op>(file, [&](const auto& plain) { return Op::pack(plain, to); });
  }

  bool loaded_ = false;"""

_NO_LOAD = """\
  /// The weights are in this header, so there is nothing to read.
  template <class Path>
  kiln::status load(const Path& /*folder*/) {
    return {};
  }"""


def template(name: str) -> Template:
    return Template((Path(__file__).parent / "templates" / name).read_text(encoding="ascii"))


def argument_names(network: Network) -> dict[Tensor, str]:
    """`src` and `dst`, with numbers from 0 on a side that has several."""
    sides = {"src": network.inputs.values(), "dst": network.outputs.values()}
    return {each: side + str(i) * (len(given) > 1) for side, given in sides.items() for i, each in enumerate(given)}


@dataclass(frozen=True)
class Writer:
    network: Network
    arena: Arena
    code: Code
    stream: Stream | None = None
    tiles: list[TileAxis] | None = None

    @property
    def kind(self) -> str:
        return "stream" if self.stream else "tiles" if self.tiles else "network"

    def header(self, summary: str) -> str:
        code = self.code
        includes = [
            "algorithm",
            "array",
            "bit",
            "cstddef",
            "cstdint",
            "kiln/kiln.hpp",
            "kiln/network.hpp",
            "limits",
            "span",
        ]
        includes += [] if code.style.inline else ["filesystem", "kiln/npy.hpp"]
        types = list(code.types)
        if self.tiles:
            given = [*map(self._outer_spec, argument_names(self.network)), *map(str, self.tiles)]
            types.append("using tiling = kiln::tiling<" + ",\n    ".join(given) + ">;")
        scratches = "".join(f",\n    {each}" for each in dict.fromkeys(code.scratches))
        types.append(f"\nusing arena = kiln::arena<{self.arena.bytes}{scratches}>;")
        return template("header.hpp.in").substitute(
            summary=summary,
            includes="\n".join(f"#include <{include}>" for include in sorted(includes)),
            namespace=code.style.name,
            types="\n".join(types),
            definition=self.definition(self.kind),
        )

    def definition(self, name: str, after: Callable[[Step], list[str]] = lambda _: []) -> str:
        """The class, with further statements after any of its steps."""
        code, names = self.code, argument_names(self.network)
        models = dict(zip(names, [*self.network.inputs, *self.network.outputs], strict=True))
        specs = [f"  using {each} = {self._outer_spec(t)};  // {in_comment(models[t])}" for t, each in names.items()]
        views, described = [], []
        for each in names.values():
            view, role = ("const_view", "input") if each.startswith("src") else ("view", "output")
            views.append(f"    kiln::{view}<{name}::{each}> {each};")
            described.append(f'layers::arena::{role}("{each}", a.{each})')
        fields = {"arguments": "\n".join(views), "described": wrapped(", ".join(described), " " * 8)}
        src, *_, dst = names
        if self.stream:
            tail = dst.like(with_entry(dst.dims, self.stream.axis, self.stream.tail_frames))
            chunk, outputs, step = src.dims[2], dst.dims[self.stream.axis], self.stream.frame_step
            specs.append(f"  using tail = {self._outer_spec(tail)};")
            numbers = {"latency": self.stream.latency, "tail_frames": self.stream.tail_frames, "frame_step": step}
            numbers |= {
                "axis": self.stream.axis,
                "chunk": chunk,
                "outputs": outputs,
                "step_outputs": outputs * step // chunk,
            }
            fields |= {key: str(value) for key, value in numbers.items()}
        if self.stream or self.tiles:
            for side, tensor in (("input", src), ("output", dst)):
                fields |= {f"{side}_spec": code.spec(tensor), f"{side}_start": str(code.start(tensor))}
        if code.style.inline:
            packs = "".join(f"\n    kiln::check({call});" for call in code.packs)
            fields["load"] = (f"  {name}() {{{packs}\n  }}\n\n" if packs else "") + _NO_LOAD
        else:
            fields["load"] = _LOAD.format(calls="\n".join(f"    if (s.ok()) s = {call};" for call in code.loads))
        unloaded = '\n    if (!loaded_) return {kiln::errc::invalid_argument, "weights (load has not succeeded)"};'
        text = template(f"{self.kind}.hpp.in").substitute(
            fields,
            name=name,
            specs="\n".join(specs),
            require_load="" if code.style.inline else unloaded,
            body=code.body(after),
            members="\n".join(code.members if code.style.inline else [_LOAD_PACKED, *code.members]),
        )
        return text.rstrip()

    def _outer_spec(self, tensor: Tensor) -> str:
        return spec_type(tensor.element, self.code.style.layout, tensor.dims)
