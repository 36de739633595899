"""A long step shows that it is alive, but only on a terminal."""

import contextlib
import io
import threading
import unittest

import support  # noqa: F401, which puts the tools on the path.
from kiln_export.progress import progress


class Stream(io.StringIO):
    def __init__(self, terminal):
        super().__init__()
        self.terminal = terminal
        self.asked = threading.Event()

    def isatty(self):
        self.asked.set()
        return self.terminal


class Progress(unittest.TestCase):
    def shown(self, terminal):
        with contextlib.redirect_stderr(Stream(terminal)) as stream, progress("Reading", every=0.001):
            self.assertTrue(stream.asked.wait(60))
        return stream.getvalue()

    def test_a_terminal_is_told(self):
        self.assertRegex(self.shown(terminal=True), r"\AReading, 0 s so far\n")

    def test_a_pipe_is_not(self):
        self.assertEqual(self.shown(terminal=False), "")
