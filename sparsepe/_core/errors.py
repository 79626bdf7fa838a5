"""The two errors that users catch, and warnings."""

import inspect
import warnings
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


def warn(message: str) -> None:
    """Warn at the first caller outside this package."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("sparsepe."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)
