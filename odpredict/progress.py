"""How a long job tells its caller, a command or a flow, how far it has come."""

from collections.abc import Callable

# Called with what is being done and the share of it that is finished, from 0 to 1.
Progress = Callable[[str, float], None]


def silent(task: str, share: float) -> None:
    """The progress of a caller that does not want to know."""
