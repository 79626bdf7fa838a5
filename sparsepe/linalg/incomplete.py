"""When incomplete LU alone is worth a try, and for how long."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from sparsepe._core.arrays import Floats, sample_entries
from sparsepe.linalg.krylov import Krylov
from sparsepe.linalg.layout import scattered_share
from sparsepe.linalg.matrix import Matrix, sample_sides
from sparsepe.linalg.method import Goal, Record, Unsuited
from sparsepe.linalg.smoother import Smoother

LUMPED = 0.9
LARGE = 50_000
LEAKY = 0.002  # With this share of a row leaking, some dozens of steps usually do.


class Incomplete(Krylov):
    name = "BiCGSTAB with incomplete LU"

    def __init__(self, matrix: Matrix, record: Record) -> None:
        rows, columns, weights = sample_entries(matrix.links)
        share = weights / matrix.diagonal[rows]
        distance, leak = np.abs(columns - rows), matrix.leak.mean() / matrix.diagonal.mean()
        lower, upper = share[columns < rows].sum(), share[columns > rows].sum()
        grace, patience = 6, 60
        # Multigrid, which comes next, is slow to set up on scattered links.
        if scattered_share(matrix.links, matrix.diagonal) > 0.05 and leak > LEAKY / 4:
            grace, patience = 24, 200
        local = matrix.size > LARGE and (distance > matrix.size / 30).sum() < 0.02 * len(rows)
        both_ways = local and min(lower, upper) > 0.2 * (lower + upper)
        self.transport = both_ways and leak > LEAKY / 3 and _one_sided(matrix) > 0.8
        self.diffusive = both_ways and leak < LEAKY and not self.transport
        if self.transport:
            grace, patience = 60, 400
        elif leak > LEAKY:
            grace = 24
        super().__init__(self.name, matrix, record, grace, patience)

    def solve(self, b: Floats, goal: Goal) -> Floats:
        if self.diffusive and not self.matrix.smoothers and goal.absolute < 1e-5 * goal.norm(b):
            raise Unsuited("it is slow where links are local, run both ways, and leak little")
        return super().solve(b, goal)

    @cached_property
    def _lumping(self) -> Smoother:
        return Smoother(self.matrix.links, self.matrix.diagonal, LUMPED)

    def _smoother(self, transposed: bool) -> Smoother:
        """Where a flow carries states along, errors are smooth, and lumped fill suits them."""
        return self._lumping if self.transport and not transposed else super()._smoother(transposed)


def _one_sided(matrix: Matrix) -> float:
    """The share of rows whose links all lead up, or all down."""
    down, up = sample_sides(matrix.links)
    return float(np.mean(~(down & up)))
