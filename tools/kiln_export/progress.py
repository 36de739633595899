"""Telling a person at a terminal what a long step is doing."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def progress(step: str, every: float = 2) -> Iterator[None]:
    """Prints a line every so many seconds while the block runs. A log or a pipe gets none."""
    done = threading.Event()

    def report() -> None:
        seconds = every
        while not done.wait(every) and sys.stderr.isatty():
            print(f"{step}, {seconds:.0f} s so far", file=sys.stderr, flush=True)
            seconds += every

    reporter = threading.Thread(target=report, daemon=True)
    reporter.start()
    try:
        yield
    finally:
        done.set()
        reporter.join()
