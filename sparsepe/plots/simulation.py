"""Estimates beside their exact limit, and the weights of horizons."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from sparsepe.models.trajectories import Trajectories
from sparsepe.plots.canvas import literal, panels
from sparsepe.projection.analysis import weighted_norm
from sparsepe.projection.horizon import Horizon
from sparsepe.simulation.estimate import Limit
from sparsepe.simulation.estimators import Estimator


def convergence(
    estimator: Estimator, paths: Trajectories, limit: Limit, *, start: Any = None
) -> Any:
    """Fits to ever more of the episodes: the value of ``start`` with its 95% band, and the error.

    ``start`` is a state, a set or a law, and by default the limit's weights.
    """
    count, sums, rows = len(paths.terminated), estimator.accumulator(), []
    cuts = np.unique(np.geomspace(min(max(count / 300, 32), count), count, 16).round().astype(int))
    law = limit.weights if start is None else limit._features.states.law(start, "start")
    for first, last in zip([0, *cuts], cuts, strict=False):
        fit = sums.add(paths._episodes(first, last)).result()
        error = weighted_norm(
            limit._features.times(fit.coefficients - limit.coefficients), limit.weights
        )
        expected = np.sqrt(np.sum(limit.equation.gram * fit.covariance))
        value = law @ limit._features.times(fit.coefficients)
        rows.append((fit.samples, value, *fit.interval(law[: fit._features.size]), error, expected))
    samples, value, low, high, error, expected = np.array(rows).T
    figure, (left, right) = panels(2)
    left.semilogx(samples, value, label="estimate")
    left.fill_between(samples, low, high, alpha=0.25, label="95% interval")
    left.axhline(law @ limit.values, color="k", linestyle=":", label="exact limit")
    right.loglog(samples, error, "o-", label="distance from the limit")
    right.fill_between(
        samples, expected / 2, 2 * expected, alpha=0.25, label="what the covariance foresees"
    )
    for axes, label in ((left, "value"), (right, "weighted norm")):
        axes.set(xlabel="samples", ylabel=label)
        axes.legend()
    return figure


def horizons(horizons: Mapping[Any, Horizon], steps: int, *, state: int = 0) -> Any:
    """The weight of each number of steps, at one state."""
    figure, (axes,) = panels()
    for name, horizon in horizons.items():
        table = np.atleast_2d(horizon.coefficients(steps))
        axes.plot(np.arange(1, steps + 1), table[min(state, len(table) - 1)], label=literal(name))
    axes.set(xlabel="steps", ylabel="weight")
    axes.legend()
    return figure
