"""What the exact solvers return."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, fields
from numbers import Real
from typing import Any, TypeVar

import numpy as np

from sparsepe._core.arrays import Floats
from sparsepe._core.errors import ConvergenceError
from sparsepe.linalg import Solver
from sparsepe.models.mdp import MDP
from sparsepe.models.model import Model

METHODS = "auto", "direct", "iterative"


def summary(result: Any) -> str:
    """A short repr of a dataclass."""
    parts = []
    for item in fields(result):
        if not item.repr:
            continue
        value = getattr(result, item.name)
        if isinstance(value, np.ndarray):
            text = np.array2string(value, precision=6, threshold=6, edgeitems=2, separator=", ")
            text = " ".join(text.split())
        else:
            text = f"{value:.3g}" if isinstance(value, float) else repr(value)
        parts.append(f"{item.name}={text}")
    return f"{type(result).__name__}({', '.join(parts)})"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result:
    """What every exact result can do."""

    _model: Model = field(repr=False)
    _story: tuple[str, ...] = field(repr=False)
    _quantity: str = field(default="", repr=False)  # What the values are, if not the model's cost.

    def explain(self) -> str:
        """What was tried, and why."""
        return "\n".join(self._story)

    def to_frame(self) -> Any:
        """The arrays as a DataFrame, by state name."""
        import pandas as pd

        return pd.DataFrame(self._columns(), index=self._model._states.frame_index())

    def _columns(self) -> dict[str, Any]:
        word, model = self._model._word, self._model
        titles = {
            "values": self._quantity or word,
            "gain": f"average_{word}",
            "relative_values": "relative_value",
            "probabilities": "probability",
            "stopping_set": "stop",
            "continuation_values": "continuation_value",
        }
        columns = {title: vars(self)[name] for name, title in titles.items() if name in vars(self)}
        if isinstance(model, MDP):
            columns["action"] = model._actions.named(vars(self)["policy"])
        return columns

    def __repr__(self) -> str:
        return summary(self)


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Result):
    """A number for each state, none of which is further than ``error_bound`` from the truth."""

    values: Floats
    error_bound: float
    method: str
    iterations: int


@dataclass(frozen=True, eq=False, repr=False)
class AverageCost(Result):
    """The long-run cost a unit of time from each state, within ``error_bound`` of the truth.

    The ``relative_values`` h solve ``gain + h = cost + P h``, and are zero at the first state of
    each recurrent class. The bound does not cover them.
    """

    gain: Floats
    relative_values: Floats
    error_bound: float
    method: str
    iterations: int


@dataclass(frozen=True, eq=False, repr=False)
class Distribution(Result):
    """Probabilities whose errors sum to at most ``error_bound``.

    A probability far below the bound may have no correct digit.
    """

    probabilities: Floats
    error_bound: float
    method: str
    iterations: int


class Effort:
    """The work of the solvers that contribute to one result."""

    def __init__(self, model: Model, method: Any) -> None:
        if not callable(method) and method not in METHODS:
            raise ValueError(f'method must be "auto", "direct" or "iterative", not {method!r}.')
        self.model, self.method = model, method
        self.story: list[str] = []
        self.iterations = 0
        self.names: list[str] = []

    def aside(self) -> Effort:
        """For work that the result need not recount."""
        return Effort(self.model, self.method)

    def conclude(self, algorithm: str) -> None:
        self.names.append(algorithm.replace("_", " "))
        self.story.append(f"Solved by {self.names[-1]}, in {self.iterations:,} iterations.")

    def note(self, solver: Solver, purpose: str = "") -> None:
        """Take over what a solver has done since it was last noted."""
        record, name = solver.record, solver.method.name
        if record.iterations:
            plural = "s" if record.iterations > 1 else ""
            self.story += record.lines
            self.story.append(f"Solved{purpose} by {name}, in {record.iterations} step{plural}.")
            self.iterations += record.iterations
            self.names.append(name)
        record.lines, record.iterations = [], 0

    def fields(self, bound: float) -> dict[str, Any]:
        """The fields that all results share."""
        return {
            "error_bound": float(bound),
            "method": self.names[-1] if self.names else "inspection",
            "iterations": self.iterations,
            "_model": self.model,
            "_story": (*self.story, f"The error is at most {bound:.3g}, rounding included."),
        }


def check_tolerances(rtol: float, atol: float = 0.0) -> None:
    for name, value in (("rtol", rtol), ("atol", atol)):
        if not isinstance(value, Real) or not 0 <= value < math.inf:
            raise ValueError(f"{name} must be a finite number, 0 or more, not {value!r}.")
    if rtol == atol == 0:
        raise ValueError("the tolerance is 0, which rounding does not allow. Make rtol positive.")


AnyResult = TypeVar("AnyResult", Evaluation, AverageCost, Distribution, Any)


def proven(result: AnyResult, size: float, rtol: float, atol: float = 0.0) -> AnyResult:
    """The result if its bound meets the tolerance for an answer of this size; else an error."""
    bound = result.error_bound
    if bound <= max(rtol * size, atol) and math.isfinite(bound):
        return result
    if not math.isfinite(bound):
        reached = (
            "no error bound could be proven: the problem is beyond double precision, or every "
            "method stalled, or a policy can circle while its costs cancel. A discount further "
            "from 1 makes it easier."
        )
    else:
        relative = f", which is rtol={bound / size:.2g}" if size else ""
        reached = (
            f"could not prove rtol={rtol:g}: the best error bound is {bound:.3g}{relative}. "
            "Ask for a larger tolerance."
        )
    raise ConvergenceError(f"{reached}\nThe error's .result has the best answer found.", result)
