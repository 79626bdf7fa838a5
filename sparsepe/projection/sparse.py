"""The subspace of many sparse features, whose equations are solved by iteration."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse import linalg as sla

from sparsepe._core.arrays import Floats, Mask, Sparse, largest, row_sums, scale_rows
from sparsepe._core.errors import ConvergenceError
from sparsepe._core.progress import progress, report
from sparsepe._core.threads import interruptible
from sparsepe.linalg import Solver, System
from sparsepe.linalg.direct import WIDEST_FRONT, bandwidth
from sparsepe.models.rows import canonical
from sparsepe.projection.equation import SINGULAR, UNDETERMINED, Equation, Inverse, Singular
from sparsepe.projection.mapping import operator

RIDGE = 1e-9  # Lets dependent features be factorised. Iteration removes its effect.
MOST_ROUNDS = 12


class SparseSpace:
    def __init__(self, features: Sparse, weights: Floats, ended: Mask) -> None:
        self.features = canonical(scale_rows(features, 1.0 - ended), "features")
        self.weights = weights * ~ended
        self.tests = sp.csr_array(scale_rows(self.features, self.weights).T)
        self.gram = sp.csr_array(self.tests @ self.features)
        absent = self.gram.diagonal() == 0
        if np.bincount(self.features.indices, minlength=len(absent))[absent].any():
            raise Singular(UNDETERMINED)
        self.unused = int(absent.sum()) if ended.any() else 0
        # Dividing each equation by this lets features of tiny weight count as much as others.
        self.scale = np.where(absent, 1.0, self.gram.diagonal())
        self.absent = sp.diags_array(absent * 1.0)
        self.rough_gram = self._rough(self.gram)
        self.gram_inverse = self._iterated(self.gram, self.rough_gram, 1e-13)
        self.rank: int | None = len(absent) - int(absent.sum())
        if self.gram.nnz > self.rank:
            self._probe_rank(absent)

    def moments(self, values: Floats) -> Floats:
        return np.asarray(self.tests @ values)

    def nearest(self, values: Floats) -> Floats:
        return self.gram_inverse(self.moments(values))

    def solve(self, equation: Equation, values: Floats) -> Floats:
        return equation._inverse(self.moments(values))

    def equation(self, mapping: Any) -> Equation:
        if (gaps := mapping._sparse_gap(self.features)) is not None:
            matrix = sp.csr_array(self.tests @ gaps)
            rough = self._rough(matrix)
        else:
            matrix = operator(
                len(self.scale),
                lambda R: (self.tests @ mapping._gap((self.features @ R.T).T).T).T,
                lambda R: mapping._gap(R @ self.tests, True) @ self.features,
            )
            rough = self._rough_for_horizon(mapping)
        inverse = self._iterated(matrix, rough, max(mapping._accuracy, 1e-12))
        return Equation(matrix, self.moments(mapping.b), self.gram, inverse, self.gram_inverse)

    def least_residual(self, mapping: Any) -> Floats:
        if (gaps := mapping._sparse_gap(self.features)) is not None:
            return SparseSpace(gaps, self.weights, np.zeros(len(self.weights), bool)).nearest(
                mapping.b
            )

        def pulled_back(X: Any) -> Any:
            return mapping._gap(X * self.weights, True) @ self.features

        def normal(R: Any) -> Any:
            return pulled_back(mapping._gap((self.features @ R.T).T))

        first = self._rough_for_horizon(mapping)
        matrix = operator(len(self.scale), normal, normal)
        inverse = self._iterated(
            matrix, lambda v, _: first(self.gram @ first(v, True), False), 1e-8
        )
        return inverse(pulled_back(mapping.b[None])[0])

    def _rough_for_horizon(self, mapping: Any) -> Inverse:
        """For TD(λ), (I - A)⁻¹ = λI + (1 - λ)(I - discount P)⁻¹. Other horizons are much alike."""
        step = mapping._step
        one_step = self._rough(
            self.gram - step.discount * (self.tests @ (step.matrix @ self.features))
        )
        share = 1 / max(
            self.weights @ mapping._returns(np.ones((1, step.size)))[0] / self.weights.sum(), 1
        )
        return lambda v, t: (1 - share) * self.rough_gram(v, t) + share * one_step(v, t)

    def _probe_rank(self, absent: Mask) -> None:
        """What a solve does not recover of a random vector lies in the null space."""
        probe = np.random.default_rng(0).normal(size=len(absent)) * ~absent
        lost = probe - self.gram_inverse(self.gram @ probe)
        if largest(self.features @ lost) > 1e-4 * largest(self.features @ probe):
            raise Singular(UNDETERMINED)
        if largest(lost) > 1e-3:
            self.rank = None

    def _rough(self, matrix: Sparse) -> Inverse:
        """An approximate inverse, set up when first used."""
        scaled = canonical(scale_rows(sp.csr_array(matrix + self.absent), 1 / self.scale), "C")
        build = cache(lambda: _approximate_inverse(scaled))
        return lambda v, t: build()(v, True) / self.scale if t else build()(v / self.scale, False)

    def _iterated(self, matrix: Any, rough: Inverse, rtol: float) -> Inverse:
        def solve(vector: Floats, transposed: bool = False) -> Floats:
            C, d = matrix.T if transposed else matrix, len(vector)
            scaled = sla.LinearOperator((d, d), lambda r: C @ r / self.scale, dtype=float)
            M = sla.LinearOperator((d, d), lambda v: rough(v * self.scale, transposed), dtype=float)
            r, left, last = np.zeros(d), vector / self.scale, np.inf
            for count in range(MOST_ROUNDS):
                # With dependent features, chasing rounding errors would only feed the null space.
                floor = min(1e-15 * np.linalg.norm(r), 1e-9 * np.linalg.norm(vector / self.scale))
                report(f"round {count + 1}")
                with progress("Solving"):
                    change, missed = sla.gcrotmk(
                        scaled, left, M=M, rtol=1e-5, atol=floor, m=30, k=10, maxiter=8
                    )
                r = r + change
                moved, size = largest(self.features @ change), largest(self.features @ r)
                # A round that converged leaves an error far below its own change.
                if moved <= rtol * size * (1 if missed else 1e3) and size < np.inf:
                    return r
                if not moved < last / 2:
                    break
                left, last = vector / self.scale - scaled @ r, moved
            if moved <= 1e-7 * size < np.inf:  # The floor that rounding sets.
                return r
            raise ConvergenceError(f"iteration failed. Most likely {SINGULAR}")

        return solve


def _approximate_inverse(matrix: Sparse) -> Callable[[Floats, bool], Floats]:
    diagonal, d = matrix.diagonal(), matrix.shape[0]
    links = canonical(sp.diags_array(diagonal) - matrix, "C")
    leak = diagonal - row_sums(links)
    if not links.nnz and diagonal.all():
        return lambda v, _: v / diagonal
    if d > WIDEST_FRONT and links.data.min() >= 0 and leak.min() > -1e-12:
        return _Aggregated(links, np.maximum(leak, 1e-14))
    ridged = sp.csc_array(matrix + RIDGE * sp.eye_array(d))
    try:
        if d <= WIDEST_FRONT or bandwidth(links) <= WIDEST_FRONT:
            factors = interruptible(lambda: sla.splu(ridged))
            return lambda v, transposed: factors.solve(v, "T" if transposed else "N")
    except RuntimeError:
        raise Singular(SINGULAR) from None
    return lambda v, _: v / np.where(diagonal != 0, diagonal, 1.0)


class _Aggregated:
    """The matrix of an aggregation is a chain's, so the main solver takes it."""

    def __init__(self, links: Sparse, leak: Floats) -> None:
        self.weights = sp.hstack([links, sp.csr_array(leak[:, None])], format="csr")
        self.weights.resize(len(leak) + 1, len(leak) + 1)

    @cached_property
    def solver(self) -> Solver:
        fixed = np.arange(self.weights.shape[0]) == self.weights.shape[0] - 1
        return Solver(System(canonical(self.weights, "C"), 0.0, fixed, False))

    def __call__(self, vector: Floats, transposed: bool) -> Floats:
        size = np.abs(vector).sum() if transposed else largest(vector)
        return self.solver.reduce(np.append(vector, 0.0), 1e-6 * size, transposed=transposed).x[:-1]
