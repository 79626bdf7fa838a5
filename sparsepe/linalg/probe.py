"""Gauss-Seidel, extrapolated along the dominant eigenvector: little set-up, quick to give up."""

from __future__ import annotations

from itertools import islice
from typing import Any

import numpy as np

from sparsepe._core.arrays import ROUNDOFF, Floats, csr_parts, scale_rows
from sparsepe.linalg.method import Goal, Method, Record, Unsuited, Watch
from sparsepe.linalg.system import System
from sparsepe.linalg.tiles import Tiled

PATIENCE = 120  # Sweeps that cost about as much as ordering and a Krylov solve.
STRIDE = 3  # Sweeps between checks.


class Probe(Method):
    """Sums a series whose terms are sweeps, and closes it once its terms have become parallel."""

    name = "extrapolated iteration"

    def __init__(self, system: System, record: Record) -> None:
        self.system, self.record = system, record
        self.step, self.factors, self.rate = system.splitting()
        self.tiled: dict[bool, Tiled] = {}

    def _tiled(self, transposed: bool) -> Tiled:
        if transposed not in self.tiled:
            step, factors = self.step, self.factors
            if transposed:
                step, factors = scale_rows(step, factors).T.tocsr(), 1.0 - self.system.fixed
            self.tiled[transposed] = Tiled(*csr_parts(step), factors)
        return self.tiled[transposed]

    def solve(self, b: Floats, goal: Goal) -> Floats:
        # Constants are eigenvectors, so they can be left out of the series, and added at its end.
        shifted = not goal.transposed and not self.system.fixed.any()
        gap = self.system.leak / self.rate
        deflation, total = 1 - gap if shifted else 0.0, np.zeros(len(b))
        terms = self._tiled(goal.transposed).terms(b / self.rate, total, deflation)
        # Mass that starts in one place needs some steps to spread before it can settle.
        watch = Watch(self.name, 2 if shifted else 6, PATIENCE // STRIDE, STRIDE)
        while True:
            *_, (before, _), (term, mean) = islice(terms, STRIDE)
            self.record.iterations += STRIDE
            if shifted:
                rest, unsettled, scale = deflation * mean / gap, term, 1.0
                size = max(total.max() + rest, -total.min() - rest)
            else:
                rest, unsettled, scale = _close(before, term)
                size = goal.norm(total + rest)
            norm = goal.norm(unsettled)
            target = scale * max(goal.target(size) / self.rate, 8 * ROUNDOFF * size)
            if norm <= target:
                return total + rest
            if reason := watch.objection(norm, max(target, 1e-9 * goal.target(size) / self.rate)):
                raise Unsuited(reason)


def _close(before: Floats, term: Floats) -> tuple[Any, Floats, float]:
    """The rest of the series if it were geometric; its residual is the second over the third."""
    mass = before.sum()
    gap = (before - term).sum() / mass if mass else 1.0
    if not 0 < gap < 2:
        return 0.0, term - before, 0.0
    return term * ((1 - gap) / gap), term - before * (1 - gap), gap
