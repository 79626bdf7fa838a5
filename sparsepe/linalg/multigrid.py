"""Aggregation multigrid, as a preconditioner for a matrix and for its transpose."""

from __future__ import annotations

import numpy as np
import scipy

from sparsepe._core.arrays import Floats, Index, Indices, OutFloats, csr_parts
from sparsepe._core.compiling import Kernel
from sparsepe._core.threads import spread
from sparsepe.linalg.coarsening import coarsen, entries
from sparsepe.linalg.matrix import Matrix
from sparsepe.linalg.smoother import Smoother
from sparsepe.linalg.softening import soften

COARSEST = 300  # Rows at which a dense factorisation takes over.
SWEEPS = 2  # Symmetric sweeps spent on the weights of each level.
UNWEIGHTED = np.empty(0)
CHEAP = 0.2  # The work on one level that is worth a second visit, over that on the finest.
STRETCH = 1.4  # Piecewise constant corrections fall short, so they are stretched.


class Level:
    """A matrix with its smoothers and, once built, the levels below it."""

    def __init__(self, matrix: Matrix) -> None:
        self.matrix = matrix
        self.smoothers: dict[bool, Smoother] = {}
        self.coarse: Level | None = None
        self.factors: tuple[Floats, np.ndarray] | None = None
        self.weight = UNWEIGHTED

    def build(
        self,
        source: Floats | None = None,
        guess: Floats | None = None,
        *,
        soft: bool = False,
        budget: float = 0.0,
    ) -> Floats | None:
        """Build the levels below.

        Given a ``source``, rows are weighted by a rough solution of A'w = source, which makes the
        matrix nearly symmetric in its flows. That starts from ``guess``, and a better one returns.
        ``soft`` levels need fewer second visits, so get one only if it reads fewer entries than the
        ``budget``.
        """
        matrix, weight = self.matrix, None
        self.coarse = None
        if source is not None:
            weight = source / matrix.diagonal if guess is None else guess.copy()
        if matrix.size <= COARSEST:
            self.factors = scipy.linalg.lapack.dgetrf(matrix.assembled().toarray())[:2]
            if source is None or weight is None:
                return None
            return np.fmax(self.cycle(source, True), 1e-9 * weight)
        if weight is not None and source is not None:
            _relax(*csr_parts(matrix.backlinks), matrix.diagonal, source, weight)
        coarse, self.group = coarsen(matrix, weight, COARSEST // 4)
        if coarse.size > 0.7 * matrix.size:
            return weight
        self.weight = UNWEIGHTED if weight is None else weight
        self.coarse = Level(coarse)
        # Two visits keep the total work linear only if levels shrink more than twofold.
        self.visits_twice = coarse.size > COARSEST and 2.4 * entries(coarse) < entries(matrix)
        self.stretch = 1.0 if soft else STRETCH
        if soft:
            soften(matrix, self.group, coarse)
            budget = budget or CHEAP * entries(matrix)
            self.visits_twice &= 2 * entries(coarse) < budget
            return self.coarse.build(soft=True, budget=budget / (1 + self.visits_twice))
        if weight is None:
            return self.coarse.build()
        factor = self.coarse.build(np.bincount(self.group, source), np.ones(coarse.size))
        assert factor is not None
        return weight * factor[self.group]

    def sizes(self) -> list[int]:
        return [self.matrix.size, *(self.coarse.sizes() if self.coarse else [])]

    def smoother(self, transposed: bool) -> Smoother:
        if transposed not in self.smoothers:
            self.smoothers[transposed] = Smoother(self.matrix, transposed)
        return self.smoothers[transposed]

    def cycle(self, b: Floats, transposed: bool) -> Floats:
        """One cycle from zero. The next call overwrites the result."""
        if self.factors:
            return np.asarray(
                scipy.linalg.lapack.dgetrs(*self.factors, b, trans=int(transposed))[0]
            )
        smoother, coarse = self.smoother(transposed), self.coarse
        x = smoother.start(b)
        if coarse is None:
            return x
        down, up = (UNWEIGHTED, self.weight) if transposed else (self.weight, UNWEIGHTED)
        restricted = smoother.restrict(b, self.group, down, coarse.matrix.size)
        correction = coarse.cycle(restricted, transposed)
        if self.visits_twice:
            correction = correction.copy()
            left = coarse.smoother(transposed).residual(restricted, correction)
            correction += coarse.cycle(left, transposed)
            correction *= self.stretch
        spread(_prolong, len(x), self.group, up, correction, x)
        return smoother.finish(b, x, smoother.out)


@Kernel
def _prolong(
    start: Index, stop: Index, group: Indices, weight: Floats, coarse: Floats, x: OutFloats
) -> None:
    weighted = len(weight) > 0
    for i in range(start, stop):
        x[i] += weight[i] * coarse[group[i]] if weighted else coarse[group[i]]


@Kernel
def _relax(
    indptr: Indices, indices: Indices, data: Floats, diagonal: Floats, b: Floats, x: OutFloats
) -> None:
    """Symmetric Gauss-Seidel, which keeps x positive."""
    for sweep in range(2 * SWEEPS):
        for row in range(len(x)):
            i = np.uint32(len(x) - 1 - row if sweep % 2 else row)
            total = b[i]
            for k in range(indptr[i], indptr[i + 1]):
                total += data[k] * x[indices[k]]
            x[i] = total / diagonal[i]
