"""Reads a table of layers as a spreadsheet saves it. The benchmarks read their suites with it too."""

import csv
import io
import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from kiln_tune.errors import TuneError

UTF_8 = "utf-8-sig"
_LARGEST_FILE = 1 << 24


@dataclass(frozen=True)
class Row:
    number: int
    """As a spreadsheet shows it: from 1, counting the header and blank rows."""
    cells: dict[str, str]
    """By the column's name, in lower case with underscores. A cell that the row lacks is empty."""


def _decode(path: Path, encoding: str) -> str:
    unreadable = (
        f"{path} is a workbook, or text in another encoding; save it as CSV in UTF-8, "
        "or name its encoding, as in --encoding cp1252 or --encoding utf-16"
    )
    try:
        with path.open(encoding=encoding, newline="") as file:
            text = file.read(_LARGEST_FILE + 1)
    except UnicodeError as error:
        raise TuneError(unreadable) from error
    except LookupError as error:
        raise TuneError(f"--encoding: there is no text encoding {encoding[:40]!r}") from error
    if len(text) > _LARGEST_FILE:
        raise TuneError(f"{path} is too large to be a table of layers")
    if "\0" in text:
        raise TuneError(unreadable)
    return text.replace("\ufeff", "").rstrip("\x1a")


def _split(text: str, delimiter: str) -> list[list[str]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    return [[cell.strip() for cell in cells] for cells in reader]


def _names(cells: list[str]) -> list[str]:
    return [re.sub(r"[\s-]+", "_", cell.lower()) for cell in cells]


def _find_header(path: Path, text: str, known: Collection[str]) -> tuple[list[list[str]], int]:
    """The rows, and the index of the header: the first that names the most known columns, under any delimiter."""
    best: tuple[list[list[str]], int] | None = None
    most = 1
    for delimiter in ",;\t|":
        try:
            rows = _split(text, delimiter)
        except csv.Error as error:
            raise TuneError(f"{path}: {error}") from error
        for index, cells in enumerate(rows):
            if (count := len(set(_names(cells)).intersection(known))) > most:
                best, most = (rows, index), count
    if best is None:
        raise TuneError(f"{path} has no header: a row of column names, such as {','.join(list(known)[:6])}")
    return best


def read(path: Path, known: Collection[str], encoding: str = UTF_8) -> list[Row]:
    """The rows below the header, but for blank ones, comments and repeats of the header."""
    rows, start = _find_header(path, _decode(path, encoding), known)
    header = _names(rows[start])
    for name in header:
        if name in known and header.count(name) > 1:
            raise TuneError(f"{path}, row {start + 1}: there are two columns '{name}'")

    result = []
    for number, cells in enumerate(rows[start + 1 :], start + 2):
        is_comment = any(cells) and cells[0].startswith("#") and len([cell for cell in cells if cell]) < 3
        if not any(cells) or is_comment or _names(cells) == header:
            continue
        if any(cells[len(header) :]):
            raise TuneError(f"{path}, row {number} has more cells than the header's {len(header)}")
        padded = cells + [""] * len(header)
        result.append(Row(number, {name: cell for name, cell in zip(header, padded, strict=False) if name}))
    return result
