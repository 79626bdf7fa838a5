"""Plain iteration, extrapolated along the dominant eigenvector: no set-up, and quick to give up."""

from __future__ import annotations

import numpy as np

from sparsepe._core.arrays import (
    ROUNDOFF,
    Floats,
    scale_rows,
)
from sparsepe.linalg.method import Goal, Method, Record, Unsuited, Watch
from sparsepe.linalg.system import System
from sparsepe.linalg.tiles import Tiled

PATIENCE = 120  # Products that cost about as much as ordering and a Krylov solve.
STRIDE = 3  # Products between checks, which cost as much as one or two.


class Probe(Method):
    """Sums the series b + Bb + B²b + ..., and closes it once its terms have become parallel."""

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
            self.tiled[transposed] = Tiled(step, factors)
        return self.tiled[transposed]

    def solve(self, b: Floats, goal: Goal) -> Floats:
        shifted = not goal.transposed and not self.system.fixed.any()
        step = self._tiled(goal.transposed)
        # Mass that starts in one place needs some steps to spread before it can settle.
        watch = Watch(self.name, 2 if shifted else 6, PATIENCE // STRIDE, STRIDE)
        total, term, following = np.zeros(len(b)), np.empty(len(b)), b / self.rate
        while True:
            for _ in range(STRIDE):
                term, following = following, term
                step.advance(term, following, total)
            self.record.iterations += STRIDE
            answer, unsettled, gap = self._shift(following) if shifted else _close(term, following)
            answer = answer + total
            norm, size = goal.norm(unsettled), goal.norm(answer)
            target = gap * max(goal.target(size) / self.rate, 8 * ROUNDOFF * size)
            if norm <= target:
                return answer
            if reason := watch.objection(norm, max(target, 1e-9 * goal.target(size) / self.rate)):
                raise Unsuited(reason)

    def _shift(self, residual: Floats) -> tuple[Floats, Floats, float]:
        """MacQueen's shift: constants are eigenvectors, so they remove the residual's midpoint."""
        low, high = residual.min(keepdims=True), residual.max(keepdims=True)
        return (low + high) / 2 * self.rate / self.system.leak, (high - low) / 2, 1.0


def _close(term: Floats, following: Floats) -> tuple[Floats, Floats, float]:
    """The rest of the series if it were geometric; its residual is the second over the third."""
    before = term.sum()
    gap = (term - following).sum() / before if before else 1.0
    if not 0 < gap < 2:
        return following, following - term, 0.0
    tail = term * (1 - gap)
    return tail / gap, following - tail, gap
