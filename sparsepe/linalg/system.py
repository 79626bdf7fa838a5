"""The matrix of a linear system, stated exactly."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from sparsepe._core.arrays import (
    OUTWARD,
    ROUNDOFF,
    Floats,
    Mask,
    Sparse,
    csr_parts,
    largest,
    row_sums,
    sample_entries,
)
from sparsepe._core.threads import spread
from sparsepe.linalg.components import Components
from sparsepe.linalg.matrix import over_row_sums, product
from sparsepe.linalg.residual import (
    UNDERFLOW,
    accumulate_columns,
    enclose_rows,
    enclose_rows_roughly,
    two_sum,
)


@dataclass(frozen=True, eq=False)
class System:
    """The M-matrix with ``(Ax)_i = leak x_i + scale Σ_j w_ij (x_i - x_j) / s_i``.

    With ``normalized``, s_i is the exact sum of row i, which must be near 1, and the leak is
    exactly ``1 - factor`` with ``scale = factor``. Otherwise s_i and the scale are 1 and the leak
    is ``factor``. Entries of x that are ``fixed`` are boundary values: their equations are dropped.
    """

    weights: Sparse
    factor: float
    fixed: Mask
    normalized: bool = True

    @property
    def size(self) -> int:
        return len(self.fixed)

    @property
    def leak(self) -> float:
        return 1 - self.factor if self.normalized else self.factor

    @cached_property
    def fixed_positions(self) -> np.ndarray:
        return np.flatnonzero(self.fixed)

    @cached_property
    def components(self) -> Components:
        return Components(self.weights, self.fixed)

    @cached_property
    def multipliers(self) -> Floats:
        """scale / s_i, rounded."""
        return over_row_sums(self.weights, self.factor) if self.normalized else np.ones(self.size)

    @cached_property
    def spans_far(self) -> bool:
        """Whether most weight links entries that are far apart in the numbering."""
        offset, mass = self._sample
        return bool(mass[np.abs(offset) > self.size / 8].sum() > 0.4 * mass[offset != 0].sum())

    @property
    def share_ahead(self) -> float:
        """About how much of the weight leads to later entries, and not earlier ones."""
        offset, mass = self._sample
        return float(mass[offset > 0].sum() / (mass[offset != 0].sum() or 1.0))

    @cached_property
    def _sample(self) -> tuple[np.ndarray, Floats]:
        rows, columns, mass = sample_entries(self.weights)
        return columns - rows, mass

    def splitting(self) -> tuple[Sparse, Floats, float]:
        """B ≥ 0, f and a rate with ``A = rate (I - diag(f) B)`` up to rounding; f is 0 if fixed."""
        if self.normalized:
            return self.weights, np.where(self.fixed, 0.0, self.multipliers), 1.0
        outflow = row_sums(self.weights)
        rate = float(outflow.max()) + self.leak or 1.0
        staying = sp.diags_array(np.maximum(rate - self.leak - outflow, 0.0))
        return sp.csr_array(self.weights + staying), ~self.fixed / rate, rate

    def residual(
        self, x: Floats, b: Floats, *, transposed: bool = False, rough: bool = False
    ) -> tuple[Floats, Floats]:
        """``b - Ax`` on all rows, the fixed too, and radii that enclose its exact value.

        A ``rough`` one may be quicker, with radii near the rounding of its terms, not of its sum.
        """
        if not transposed:
            return self.row_residual(x, x, b, rough)
        sums = np.zeros((self.size, 3))
        accumulate_columns(*csr_parts(self.weights), *self._coefficients(), x, b, sums)
        out = sums[:, 0] + sums[:, 1]
        lost = (self.weights.nnz + 1) * UNDERFLOW
        return out, 2 * ROUNDOFF * (np.abs(out) + sums[:, 2]) + lost

    def least_image(self, t: Floats) -> float:
        """A quick lower bound on At over the free rows, in plain doubles; 0 if t is negative."""
        if not (self.normalized and t.min() >= 0):
            return 0.0
        image = product(self.weights, t)
        image *= self.multipliers
        np.subtract(t, image, out=image)
        image[self.fixed_positions] = np.inf
        rounding = (3 * int(np.diff(self.weights.indptr).max()) + 8) * ROUNDOFF * t.max()
        return float(image.min() - rounding - UNDERFLOW) / OUTWARD

    def row_residual(
        self, x: Floats, own: Floats, b: Floats, rough: bool = False
    ) -> tuple[Floats, Floats]:
        """As ``residual``, with ``own[i]`` in place of x_i, so the weights need not be square."""
        out, radius = np.empty(len(b)), np.empty(len(b))
        arrays = *csr_parts(self.weights), *self._coefficients(), x, own, b, out, radius
        spread(enclose_rows_roughly if rough else enclose_rows, len(b), *arrays, weight=4)
        return out, radius

    def _coefficients(self) -> tuple[bool, float, float, float]:
        if self.normalized:
            return True, self.factor, *two_sum(1.0, -self.factor)
        return False, 1.0, self.factor, 0.0


def binary_unit(size: float) -> float:
    """A power of two near ``size``. Dividing by it avoids overflow, and changes no digit."""
    return 2.0 ** min(max(math.frexp(size)[1], -1000), 1000)


def weighted_sums(weights: Sparse, x: Floats, *, normalized: bool = False) -> tuple[Floats, Floats]:
    """``weights @ x``, over the exact row sums if ``normalized``, with enclosing radii."""
    zeros, unit = np.zeros(weights.shape[0]), binary_unit(largest(x))
    system = System(weights, float(normalized), zeros > 0, normalized)
    sums, radius = system.row_residual(x / unit, zeros, zeros)
    return sums * unit, radius * unit + math.ulp(0.0)
