"""Plain iteration, extrapolated along the dominant eigenvector: no set-up, and quick to give up."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from sparsepe._core.arrays import (
    ROUNDOFF,
    Floats,
    Index,
    Indices,
    OutFloats,
    Sparse,
    csr_parts,
    scale_rows,
)
from sparsepe._core.compiling import Kernel
from sparsepe._core.threads import spread
from sparsepe.linalg.method import Goal, Method, Record, Unsuited, Watch
from sparsepe.linalg.system import System

PATIENCE = 120  # Products that cost about as much as ordering and a Krylov solve.
STRIDE = 3  # Products between checks, which cost as much as one or two.


class Probe(Method):
    """Sums the series b + Bb + B²b + ..., and closes it once its terms have become parallel."""

    name = "extrapolated iteration"

    def __init__(self, system: System, record: Record) -> None:
        self.system, self.record = system, record
        self.step, self.factors, self.rate = system.splitting()

    @cached_property
    def step_back(self) -> Sparse:
        return scale_rows(self.step, self.factors).T.tocsr()

    def solve(self, b: Floats, goal: Goal) -> Floats:
        fixed = self.system.fixed
        shifted = not goal.transposed and not fixed.any()
        step = csr_parts(self.step_back if goal.transposed else self.step)
        factors = 1.0 - fixed if goal.transposed else self.factors
        # Mass that starts in one place needs some steps to spread before it can settle.
        watch = Watch(self.name, 2 if shifted else 6, PATIENCE // STRIDE, STRIDE)
        total, term, following = np.zeros(len(b)), np.empty(len(b)), b / self.rate
        while True:
            for _ in range(STRIDE):
                term, following = following, term
                spread(_advance, len(b), *step, factors, term, following, total)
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


@Kernel
def _advance(
    start: Index, stop: Index, indptr: Indices, indices: Indices, data: Floats, factors: Floats,
    term: Floats, following: OutFloats, total: OutFloats,
) -> None:  # fmt: skip
    for i in range(start, stop):
        mean = 0.0
        for k in range(indptr[i], indptr[i + 1]):
            mean += data[k] * term[indices[k]]
        following[i] = factors[i] * mean
        total[i] += term[i]
