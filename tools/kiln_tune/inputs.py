"""Makes layers of a CSV file or of the command line's options, and says where a bad value stands."""

import difflib
import sys
from collections.abc import Mapping
from pathlib import Path

from kiln_tune import table
from kiln_tune.errors import TuneError
from kiln_tune.layer import COLUMNS, FieldError, Layer, parse

_OTHER_NAMES = {
    "batch": "n",
    "batch_size": "n",
    "in_channels": "c_in",
    "out_channels": "c_out",
    "kernel_size": "kernel",
}
_OTHER_NAMES |= {"pad": "padding", "pads": "padding", "dtype": "element"}


def option(column: str) -> str:
    return "--" + column.removeprefix("kiln_").replace("_", "-")


def from_options(options: Mapping[str, str]) -> Layer:
    try:
        return parse("the layer", options)
    except FieldError as error:
        raise TuneError(f"{option(error.column)}: {error}") from error


def _columns(path: Path, header: list[str]) -> dict[str, str]:
    """The file's name for each column that it has. To ignore a misspelt one would be to tune another layer."""
    found: dict[str, str] = {}
    ignored = []
    for name in header:
        column = _OTHER_NAMES.get(name, name)
        if column in found:
            raise TuneError(f"{path}: the columns {found[column]!r} and {name!r} mean the same")
        if column in COLUMNS:
            found[column] = name
        else:
            ignored.append(name)
    for name in ignored:
        for near in difflib.get_close_matches(name, set(COLUMNS) - set(found), n=1, cutoff=0.8):
            raise TuneError(f"{path}: there is no column {name!r}; is it '{near}'?")
    if ignored:
        print(f"{path}: ignoring the columns {', '.join(map(repr, ignored))}", file=sys.stderr)
    if "operator" in ignored and "kiln_operator" not in found:
        print(f"{path}: to choose between conv and deconv, name that column 'kiln_operator'", file=sys.stderr)
    return found


def from_file(path: Path, options: Mapping[str, str], encoding: str = table.UTF_8) -> list[Layer]:
    """`options` fill the cells that are empty or absent."""
    rows = table.read(path, [*COLUMNS, *_OTHER_NAMES], encoding)
    if not rows:
        raise TuneError(f"{path} has no layers below its header")
    columns = _columns(path, list(rows[0].cells))
    layers = []
    for row in rows:
        place = f"{path}, row {row.number}"
        cells = {column: row.cells[name] for column, name in columns.items() if row.cells[name]}
        try:
            layers.append(parse(place, {**options, **cells}))
        except FieldError as error:
            if error.column in options and error.column not in cells:
                raise TuneError(f"{place}, {option(error.column)}: {error}") from error
            raise TuneError(f"{place}, column '{columns.get(error.column, error.column)}': {error}") from error
    return layers
