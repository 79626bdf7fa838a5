"""What the estimators return."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from sparsepe._core.arrays import Floats, Table
from sparsepe.projection.equation import Fit
from sparsepe.projection.horizon import Horizon


@dataclass(frozen=True, eq=False, repr=False)
class Estimate(Fit):
    """A fit from samples. Its ``covariance`` concerns the coefficients, clustered by episode."""

    standard_errors: Floats
    samples: int
    covariance: Table = field(repr=False)
    _groups: int = field(repr=False)

    def interval(self, start: Any, *, confidence: float = 0.95) -> tuple[float, float]:
        """An interval for the value of a state, or its mean over a set of states or a law.

        It is for the estimator's limit. It knows nothing of how far that is from the true value.
        """
        from scipy.special import stdtrit

        if not 0 < confidence < 1:
            raise ValueError(f"confidence must lie between 0 and 1, not {confidence!r}.")
        law = self._features.states.law(start, "start")
        support = np.flatnonzero(law)
        parts = np.array_split(support, 1 + len(support) // 2**15)
        mean = sum(law[part] @ self._features.rows(part) for part in parts) / law.sum()
        middle, reach = float(mean @ self.coefficients), np.inf
        if self._groups > 1 and np.isfinite(self.covariance).all():
            quantile = stdtrit(self._groups - 1, (1 + confidence) / 2)
            reach = float(quantile * np.sqrt(max(mean @ self.covariance @ mean, 0.0)))
        return middle - reach, middle + reach


@dataclass(frozen=True, eq=False, repr=False)
class Limit(Fit):
    """What an estimator tends to: ``project`` with these ``weights`` and this ``horizon``."""

    weights: Floats = field(repr=False)
    _horizon: Callable[[], Horizon] = field(repr=False)
    _mass: float = field(repr=False)  # The expected weight of a block.

    @cached_property
    def horizon(self) -> Horizon:
        """Found when asked for, since it holds a number for each state and number of steps."""
        return self._horizon()
