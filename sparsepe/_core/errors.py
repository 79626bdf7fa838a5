"""The two errors that users catch."""

from typing import Any


class ModelError(ValueError):
    """A model, or a file or argument that describes one, cannot be used as it is."""


class ConvergenceError(RuntimeError):
    """A solve could not prove its tolerance.

    Attributes
    ----------
    result
        The best answer found. Its ``error_bound`` is still true, and may be infinite.
    """

    def __init__(self, message: str, result: Any = None) -> None:
        super().__init__(message)
        self.result = result
