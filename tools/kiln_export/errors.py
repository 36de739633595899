"""What can go wrong, and how a model's text is shown in a message."""

from enum import Enum


class ExportError(Exception):
    """Ends the run. Its text is one line for the user."""


class DamagedModelError(ExportError):
    def __init__(self, fault: str) -> None:
        super().__init__(f"the model is damaged: {fault}")


class MissingSizeError(ExportError):
    """A layer's input has an axis of unknown size. A listing goes on, and an export does not."""


class Reason(Enum):
    """Why kiln cannot express a node. docs/export.md lists each of them."""

    INDICES = "its Indices output is used"
    OPERATOR = "kiln has no such operator"
    TRAINING = "it is in training mode"
    PER_POSITION = "it has statistics for each position"
    TOO_MANY_AXES = "it has more than three spatial axes"
    NOT_DENSE = "it is not a dense layer"
    NEGATIVE_PADDING = "it needs negative padding"
    EMPTY = "its input or output is empty"
    EMPTY_WINDOW = "a window holds no input"
    TOO_LARGE = "it is too large"
    ELEMENT = "its element type is not supported"
    NOT_CONSTANT = "a parameter is not constant"
    FOLDING = "a parameter is past the limits of folding"
    OVERFLOW = "a parameter overflows its type"
    ATTRIBUTE = "it has an unknown attribute"
    SETTING = "kiln lacks this form of it"
    SUBGRAPH = "it is inside a control-flow node"
    CONSTANT = "its output is constant"
    UNUSED = "no output of the model needs it"


class RefusalError(Exception):
    """A valid node that kiln cannot express."""

    def __init__(self, reason: Reason, detail: str = "") -> None:
        super().__init__(f"{reason.value}: {detail}" if detail else reason.value)
        self.reason = reason


def printable(text: str) -> str:
    """Escapes whatever could start a line or command a terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def first_line(error: Exception) -> str:
    """Another library's message, cut to fit into one of ours."""
    lines = str(error).strip().splitlines()
    return lines[0][:300] if lines else type(error).__name__
