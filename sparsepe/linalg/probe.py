"""Plain iteration, extrapolated along the dominant eigenvector: no set-up, and quick to give up."""

from __future__ import annotations

import numpy as np

from sparsepe._core.arrays import (
    ROUNDOFF,
    Floats,
    Index,
    Indices,
    OutFloats,
    OutIndices,
    csr_parts,
    scale_rows,
)
from sparsepe._core.compiling import Kernel, signed, unsigned
from sparsepe._core.threads import each, ranges, spread
from sparsepe.linalg.method import Goal, Method, Record, Unsuited, Watch
from sparsepe.linalg.system import System

PATIENCE = 120  # Products that cost about as much as ordering and a Krylov solve.
HEIGHT, WIDTH = 2**15, 12  # A tile has this many rows, and 2 to this power columns.
STRIDE = 3  # Products between checks, which cost as much as one or two.


class Probe(Method):
    """Sums the series b + Bb + B²b + ..., and closes it once its terms have become parallel."""

    name = "extrapolated iteration"

    def __init__(self, system: System, record: Record) -> None:
        self.system, self.record = system, record
        self.step, self.factors, self.rate = system.splitting()
        self.tiles: dict[bool, tuple[Indices, Indices, Indices, Floats]] = {}

    def _tiled(self, transposed: bool) -> tuple[Indices, Indices, Indices, Floats]:
        if transposed not in self.tiles:
            step, factors, n = self.step, self.factors, self.system.size
            if transposed:
                step, factors = scale_rows(step, factors).T.tocsr(), 1.0 - self.system.fixed
            lists = np.empty(step.nnz, np.uint32), np.empty(step.nnz, np.uint32), np.empty(step.nnz)
            room = (n >> WIDTH) + 3
            each(
                lambda span: _tile(
                    *span, *csr_parts(step), factors, np.empty(room, np.uint32), *lists
                ),
                ranges(n),
            )
            self.tiles[transposed] = csr_parts(step)[0], *lists
        return self.tiles[transposed]

    def solve(self, b: Floats, goal: Goal) -> Floats:
        shifted = not goal.transposed and not self.system.fixed.any()
        step = self._tiled(goal.transposed)
        # Mass that starts in one place needs some steps to spread before it can settle.
        watch = Watch(self.name, 2 if shifted else 6, PATIENCE // STRIDE, STRIDE)
        total, term, following = np.zeros(len(b)), np.empty(len(b)), b / self.rate
        while True:
            for _ in range(STRIDE):
                term, following = following, term
                spread(_advance, len(b), *step, term, following, total)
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
def _tile(
    start: Index, stop: Index, indptr: Indices, indices: Indices, data: Floats, factors: Floats,
    counts: OutIndices, rows: OutIndices, columns: OutIndices, values: OutFloats,
) -> None:  # fmt: skip
    """Sort each band of rows by column, so its sums stay in the cache while the vector streams."""
    for low in range(start, stop, HEIGHT):
        high = min(low + HEIGHT, signed(stop))
        for tile in range(len(counts)):
            counts[tile] = indptr[low] if tile == 0 else 0
        for k in range(indptr[low], indptr[high]):
            counts[(indices[k] >> WIDTH) + 1] += 1
        for tile in range(1, len(counts)):
            counts[tile] += counts[tile - 1]
        for i in range(low, high):
            for k in range(indptr[i], indptr[i + 1]):
                at = counts[indices[k] >> WIDTH]
                rows[at], columns[at], values[at] = i, indices[k], factors[i] * data[k]
                counts[indices[k] >> WIDTH] = at + 1


@Kernel
def _advance(
    start: Index, stop: Index, indptr: Indices, rows: Indices, columns: Indices, values: Floats,
    term: Floats, following: OutFloats, total: OutFloats,
) -> None:  # fmt: skip
    for low in range(start, stop, HEIGHT):
        high = min(low + HEIGHT, signed(stop))
        for i in range(unsigned(low), unsigned(high)):
            following[i] = 0.0
            total[i] += term[i]
        for k in range(indptr[low], indptr[high]):
            following[rows[k]] += values[k] * term[columns[k]]
