"""The command line."""

import argparse
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn, TypeVar

from kiln_source import IS_INSTALLED, ROOT

from . import check, header, network
from .convert import Converter, Options
from .errors import ExportError, RefusalError, printable
from .layer import Layer
from .model import Given, is_tflite, load
from .names import is_namespace
from .onnx_file import read_value
from .output import write_all, write_depfile
from .progress import progress
from .selection import Outcome, exportable, left_over, outcomes

T = TypeVar("T")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ExportError(f"{message} (see --help)")


class _PrintPath(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> NoReturn:
        print(self.const)
        parser.exit()


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="kiln-export" if IS_INSTALLED else "scripts/export",
        description="Lists the layers of a trained model, or writes them as kiln types. See docs/export.md.",
        allow_abbrev=False,
    )

    def repeated(option: str, form: str, text: str) -> None:
        parser.add_argument(option, action="append", default=[], metavar=form, help=f"{text}; may be repeated")

    add = parser.add_argument
    add("model", type=Path, help="an .onnx or .tflite file")
    add("-o", "--output", type=Path, metavar="FOLDER", help="where to write; without it, the layers are listed")
    whole = parser.add_mutually_exclusive_group()
    for kind, text in network.KINDS.items():
        whole.add_argument(f"--{kind}", dest="kind", action="store_const", const=kind, help=text)
    repeated("--select", "PATTERN", "an operator type, or a node's or layer's name with * and ? as wildcards")
    repeated("--size", "AXIS=SIZE", "the size of a symbolic axis")
    repeated("--shape", "TENSOR=NxCx...", "all sizes of an input or an inner tensor")
    repeated("--value", "INPUT=FILE", "a .npy or .pb file for weights that are an input of the graph")
    add("--dynamic-batch", action="store_true", help="make every layer's N kiln::dynamic")
    add("--name", default="model", help="of the namespace and the files (default: model)")
    add("--layout", choices=header.LAYOUTS, help="of inputs and outputs (default: the model's own)")
    add("--weights", choices=("npy", "inline"), default="npy", help=".npy files (default) or constexpr arrays")
    add("--fold-batch-norm", action="store_true", help="fold a batch norm into the convolution before it")
    add("--fuse-activations", action="store_true", help="make a Relu, LeakyRelu or Clip part of the layer before it")
    add("--count-overhang", action="store_true", help="let count_include_pad also count what ceil_mode adds")
    add("--check", action="store_true", help="also write a program that compares each layer with ONNX Runtime")
    add("--depfile", type=Path, metavar="X.d", help="also write a Make rule for X, with the files that were read")
    add("--include-dir", action=_PrintPath, nargs=0, const=ROOT / "include", help="print the folder of kiln's headers")
    add("--source-dir", action=_PrintPath, nargs=0, const=ROOT, help="print the folder for CMake's add_subdirectory")
    return parser


def _size(text: str) -> int:
    if not re.fullmatch("[0-9]{1,18}", text.strip()) or int(text) < 1:
        raise ValueError
    return int(text)


def _shape(text: str) -> tuple[int, ...]:
    return tuple(map(_size, re.split("[xX,]", text.strip().strip("[]()"))))


def _assignments(option: str, given: list[str], example: str, read: Callable[[str], T]) -> dict[str, T]:
    result: dict[str, T] = {}
    for each in given:
        # A model's names may hold "=". A size cannot, but a path may.
        name, _, value = each.partition("=") if option == "--value" else each.rpartition("=")
        if name in result:
            raise ExportError(f"{option}: '{name}' is given twice")
        try:
            if not name or not value:
                raise ValueError
            result[name] = read(value)
        except ValueError:
            raise ExportError(f"{option}: '{each}' is not of the form {example}") from None
    return result


def _describe(outcome: Outcome) -> list[str]:
    layer = outcome.result
    if isinstance(layer, RefusalError):
        return [f"skipped {outcome.node}: {layer}"]
    if not isinstance(layer, Layer):
        return [f"{outcome.name}: {layer}"]
    line = f"{outcome.name}: {layer.src} -> {layer.dst}, from {' + '.join(map(str, layer.nodes))}"
    return [line, *(f"  note: {note}" for note in layer.notes)]


def _layers(converter: Converter, style: header.Style, given: argparse.Namespace) -> list[str]:
    found = outcomes(converter, given.select)
    lines = [line for outcome in found for line in _describe(outcome)] or ["The model has no layer of kiln's kinds."]
    if others := left_over(converter.graph, found):
        lines.append(f"Left to your program: {others}")
    if given.output is not None:
        layers = exportable(found, given.select)
        files = header.files(layers, style) | (check.files(layers, converter.constants, style) if given.check else {})
        write_all(given.output, files)
        lines.append(f"Wrote {len(layers)} of {len(found)} layers to {given.output / given.name}.hpp")
    return lines


def _network(converter: Converter, style: header.Style, given: argparse.Namespace, shaped: list[str]) -> list[str]:
    files, lines = network.export(converter, style, given.kind, given.check, shaped)
    if given.output is not None:
        write_all(given.output, files)
        lines.append(f"Wrote {given.name}::{given.kind} to {given.output / given.name}.hpp")
    return lines


def _run(given: argparse.Namespace) -> None:
    if not is_namespace(given.name):
        raise ExportError(f"--name: '{given.name}' cannot be a C++ namespace")
    if given.check and given.output is None:
        raise ExportError("--check needs --output")
    if given.kind and (given.select or given.dynamic_batch):
        raise ExportError(f"--{given.kind} takes all the nodes and a fixed batch, so not --select or --dynamic-batch")
    sizes = _assignments("--size", given.size, "batch=1, with a size of at least 1", _size)
    dims = _assignments("--shape", given.shape, "input=1x3x224x224, with sizes of at least 1", _shape)
    paths = _assignments("--value", given.value, "weights=file.npy", Path)

    given.layout = given.layout or ("channels_last" if is_tflite(given.model) else "channels_first")
    values = {name: read_value(path) for name, path in paths.items()}
    with progress("Reading the model and folding its constants"):
        graph, constants, shapes = load(given.model, Given(sizes, dims, values))
    options = Options(given.dynamic_batch, given.fold_batch_norm, given.fuse_activations, given.count_overhang)
    converter = Converter(graph, constants, shapes, options)
    style = header.Style(given.name, given.layout, inline=given.weights == "inline")
    with progress("Planning and writing the layers"):
        lines = _network(converter, style, given, list(dims)) if given.kind else _layers(converter, style, given)
    if given.depfile is not None:
        write_depfile(given.depfile, [*graph.files, *paths.values()])
    encoding = sys.stdout.encoding or "utf-8"
    print("\n".join(map(printable, lines)).encode(encoding, "backslashreplace").decode(encoding), flush=True)


def main(arguments: list[str] | None = None) -> int:
    try:
        _run(_parser().parse_args(arguments))
    except BrokenPipeError:  # As under `| head`. Python would report it again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except ExportError as error:
        message = str(error)
    except OSError as error:
        message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
    except MemoryError:
        message = "out of memory"
    else:
        return 0
    print(f"export: {printable(message)}", file=sys.stderr)
    return 1
