"""The subspace of many sparse features, whose equations are solved by iteration."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np
import scipy.sparse as sp

from sparsepe._core.arrays import Floats, Mask, Sparse, largest, scale_rows
from sparsepe.models.rows import canonical
from sparsepe.projection.equation import UNDETERMINED, Equation, Inverse, Singular
from sparsepe.projection.inverses import approximate_inverse, iterated
from sparsepe.projection.mapping import operator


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
        build = cache(lambda: approximate_inverse(scaled))
        return lambda v, t: build()(v, True) / self.scale if t else build()(v / self.scale, False)

    def _iterated(self, matrix: Any, rough: Inverse, rtol: float) -> Inverse:
        return iterated(matrix, rough, self.scale, self.features, rtol)
