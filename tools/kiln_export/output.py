"""Puts files into a folder: all of them, or none."""

import os
import re
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from .errors import ExportError


def write_all(folder: Path, files: dict[str, bytes]) -> None:
    """Replaces files of the same names, and leaves others alone. After a failure the folder is as it was.

    A file that would not change keeps its time stamp, so that nothing is rebuilt.
    """
    files = {name: data for name, data in files.items() if not _holds(folder / name, data)}
    with ExitStack() as created:
        for path in sorted({(folder / name).parent for name in files} | {folder}):
            _make_folder(path, created.callback)
        with tempfile.TemporaryDirectory(prefix=".export-", dir=folder) as staging, ExitStack() as moved:
            for index, data in enumerate(files.values()):
                Path(staging, f"new{index}").write_bytes(data)
            for index, name in enumerate(files):
                target, older = folder / name, Path(staging, f"old{index}")
                if target.is_dir():
                    raise ExportError(f"{target} is a folder")
                if target.is_symlink() or target.exists():
                    target.rename(older)
                    moved.callback(older.replace, target)
                Path(staging, f"new{index}").rename(target)
                moved.callback(target.unlink)
            moved.pop_all()
        created.pop_all()


def write_depfile(path: Path, sources: list[Path]) -> None:
    """A Make rule whose target is the file's own name, less its suffix."""

    def escaped(each: Path) -> str:
        return re.sub("([ #])", r"\\\1", each.absolute().as_posix()).replace("$", "$$")

    path.write_bytes(os.fsencode(f"{escaped(path.with_suffix(''))}: {' '.join(map(escaped, sources))}\n"))


def _holds(path: Path, data: bytes) -> bool:
    return path.is_file() and path.stat().st_size == len(data) and path.read_bytes() == data


def _make_folder(path: Path, on_failure: Callable[[Callable[[], None]], object]) -> None:
    for each in (*reversed(path.parents), path):
        if each.is_dir():
            continue
        if each.exists():
            raise ExportError(f"{each} is not a folder")
        each.mkdir()
        on_failure(partial(Path.rmdir, each))
