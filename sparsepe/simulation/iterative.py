"""Estimators that move their coefficients as the samples arrive."""

from __future__ import annotations

from dataclasses import replace
from itertools import pairwise
from typing import Any, Self

import numpy as np

from sparsepe._core.arrays import Floats
from sparsepe._core.errors import ConvergenceError, ModelError
from sparsepe.models.trajectories import Trajectories, require_trajectories
from sparsepe.projection.equation import Equation
from sparsepe.simulation.accumulator import Accumulator
from sparsepe.simulation.estimate import Estimate
from sparsepe.simulation.traces import accumulate

REFRESHES = 8  # Of LSPE's matrices, in each call of add.


class Iterate(Accumulator):
    """Holds an iterate in the first row of ``_online``, and a running sum in the second."""

    def __init__(self, rule: Any, step: float) -> None:
        super().__init__(rule)
        if not 0 < step < np.inf:
            raise ModelError(f"step must be a positive number, not {step!r}.")
        self._step, self._online, self._clock = step, np.empty((2, 0)), 0.0

    def merge(self, other: Accumulator) -> Self:
        merged = super().merge(other)
        assert isinstance(other, Iterate)
        if self._samples and other._samples:
            weights = self._samples, other._samples
            merged._online[0] = np.average([self._online[0], other._online[0]], 0, weights)
            merged._online[1] += other._online[1]
            merged._clock += other._clock
        return merged

    def _finite(self, r: Floats) -> Floats:
        if not np.abs(r).max() < 1e100:
            raise ConvergenceError(
                "the iteration diverged. Use LSTD, a smaller step, or on-policy samples."
            )
        return r


class ProjectedIteration(Iterate):
    """LSPE. Between refreshes its matrices are fixed, so many steps are one power of a matrix."""

    def add(self, paths: Trajectories) -> Self:
        require_trajectories(paths)
        count = len(paths.terminated)
        chained = paths._linked is not None and paths._linked.any()
        parts = 1 if chained else min(max(count // 64, 1), REFRESHES)
        for first, last in pairwise(count * k // parts for k in range(parts + 1)):
            before = self._samples
            super().add(paths._episodes(first, last))
            equation, d = self._equation()[0], len(self._gram)
            r = self._online[0] if before else np.zeros(d)
            # Steps on matrices from a handful of samples may diverge for a while, and prove
            # nothing.
            r = r if np.abs(r).max() < 1e100 else np.zeros(d)
            move = np.eye(d + 1)
            move[:d] -= self._step * equation._gram_inverse(
                np.column_stack([equation.matrix, -equation.vector])
            )
            with np.errstate(all="ignore"):
                r = (np.linalg.matrix_power(move, self._samples - before) @ np.append(r, 1.0))[:d]
            self._online = np.array([r, np.zeros(d)])
        return self

    def _coefficients(self, equation: Equation) -> Floats:
        return self._finite(self._online[0].copy())


class Descent(Iterate):
    """TD(λ), on one thread."""

    def _run(self, arguments: tuple[Any, ...], runs: int, steps: int) -> None:
        table, source, carry, lam = (arguments[k] for k in (3, 4, 8, 11))
        if not self._samples:
            self._online = np.zeros((2, len(self._gram)))
            memory = 1 / max(1 - float(carry.mean() * lam.mean()), 1 / (steps / runs))
            self._scale = memory * max(
                float((table[source[:10_000]] ** 2).sum(axis=1).mean()), 1e-300
            )
        rates = self._step / self._scale / (1 + (self._samples + np.arange(steps)) / 1000) ** 0.6
        self._weight += accumulate(
            0, runs, *arguments, self._moments, self._gram, self._online, rates
        )
        self._clock += float((1 / rates).sum())

    def _coefficients(self, equation: Equation) -> Floats:
        return self._finite(self._online[1] / self._clock)

    def result(self) -> Estimate:
        fit = super().result()
        return replace(
            fit, covariance=fit.covariance * np.nan, standard_errors=fit.standard_errors * np.nan
        )
