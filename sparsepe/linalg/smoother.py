"""Incomplete LU that changes only the pivots, fused with the steps of a multigrid cycle.

With A = D - L - U the factorisation is (E - L) E⁻¹ (E - U). Each thread factorises its own range of
rows, and treats the links that cross ranges as Jacobi would. Links are single precision, and the
diagonal is summed from the rounded links, so that the leak survives however small it is.

Links to the previous and the next row are stored apart. A sweep waits on just those, and this way
it finds their values in a register.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from sparsepe._core.arrays import (
    Floats,
    Index,
    Indices,
    OutFloats,
    OutIndices,
    OutSingles,
    Singles,
    Sparse,
    csr_parts,
    sample_entries,
)
from sparsepe._core.compiling import Kernel, unsigned
from sparsepe._core.threads import each, ranges, spread
from sparsepe.linalg.matrix import Matrix

LONG_ROW = 64  # Caps the work that one long row can cause.
CROSSING = 0.1  # The weight that may cross ranges, over that in the lighter triangle.


class Smoother:
    """The factors of one matrix, or of its transpose."""

    def __init__(self, matrix: Matrix, transposed: bool) -> None:
        n = matrix.size
        links = matrix.backlinks if transposed else matrix.links
        diagonal, inverse = np.empty(n), np.empty(n)
        spread(_sum_rounded, n, *csr_parts(matrix.links), matrix.leak, diagonal)
        dense = np.zeros(n, np.float32), np.zeros(n, np.float32), diagonal, inverse
        self.x, self.work, self.out = np.empty(n), np.empty(n), np.empty(n)

        def factorise(span: tuple[int, int]) -> tuple[Any, ...]:
            start, stop = span
            room = links.indptr[stop] - links.indptr[start]
            arrays: list[Any] = []
            for _ in ("lower", "upper", "crossing"):
                arrays.append(np.zeros(stop - start + 1, np.uint32))
                arrays += np.empty(room, np.uint32), np.empty(room, np.float32)
            _factorise(*span, *arrays, *dense, *csr_parts(links))
            return *span, *arrays, *dense

        self.blocks = each(factorise, blocks(links, diagonal))

    def start(self, b: Floats) -> Floats:
        """Smooth from zero, leaving the result in ``x``."""
        each(lambda block: _start(*block, b, self.x, self.work), self.blocks)
        return self.x

    def restrict(self, b: Floats, group: Indices, weight: Floats, count: int) -> Floats:
        """The weighted sum over each group of the residual that ``start`` left."""

        def partial(block: tuple[Any, ...]) -> Floats:
            coarse = np.zeros(count)
            _restrict(*block, b, self.x, self.work, group, weight, coarse)
            return coarse

        coarse, *others = each(partial, self.blocks)
        for other in others:
            coarse += other
        return coarse

    def finish(self, b: Floats, x: Floats, out: Floats) -> Floats:
        """Smooth from x into another array."""
        each(lambda block: _finish(*block, b, x, self.work, out), self.blocks)
        return out

    def residual(self, b: Floats, x: Floats) -> Floats:
        """``b - Ax``."""
        out = np.empty(len(b))
        each(lambda block: _residual(*block, b, x, out), self.blocks)
        return out


def blocks(links: Sparse, diagonal: Floats) -> list[tuple[int, int]]:
    """A range for each thread, unless a sample of the links shows that too many would cross.

    A nearly triangular matrix is always kept whole, since one sweep then nearly solves it.
    """
    spans = ranges(len(diagonal))
    if len(spans) == 1:
        return spans
    rows, columns, weights = sample_entries(links)
    share = weights / diagonal[rows]
    block = np.searchsorted([stop for _, stop in spans], [rows, columns], "right")
    crossing = share[block[0] != block[1]].sum() + 0.005 * share.sum()
    lighter = min(share[columns < rows].sum(), share[columns > rows].sum())
    return spans if crossing < CROSSING * lighter else [(0, len(diagonal))]


@Kernel
def _sum_rounded(
    start: Index, stop: Index, indptr: Indices, indices: Indices, data: Floats,
    leak: Floats, diagonal: OutFloats,
) -> None:  # fmt: skip
    for i in range(start, stop):
        total = leak[i]
        for k in range(indptr[i], indptr[i + 1]):
            # Entries too small for single precision still count.
            total += float(np.float32(data[k])) if data[k] > 1e-37 else data[k]
        diagonal[i] = total


@Kernel
def _factorise(
    start: Index, stop: Index, l_ptr: OutIndices, l_idx: OutIndices, l_val: OutSingles,
    u_ptr: OutIndices, u_idx: OutIndices, u_val: OutSingles,
    c_ptr: OutIndices, c_idx: OutIndices, c_val: OutSingles,
    before: OutSingles, after: OutSingles, diagonal: Floats, inverse: OutFloats,
    indptr: Indices, indices: Indices, data: Floats,
) -> None:  # fmt: skip
    lower = upper = crossing = 0
    for i in range(start, stop):
        pivot = diagonal[i]
        for k in range(indptr[i], indptr[i + 1]):
            j, weight = indices[k], np.float32(data[k])
            if j < start or j >= stop:
                c_idx[crossing], c_val[crossing] = j, weight
                crossing += 1
            elif j == i + 1:
                after[i] = weight
            elif j + 1 == i:
                before[i] = weight
                pivot -= weight * inverse[j] * after[j]
            elif j > i:
                u_idx[upper], u_val[upper] = j, weight
                upper += 1
            else:
                l_idx[lower], l_val[lower] = j, weight
                lower += 1
                first, last = u_ptr[j - start], u_ptr[j - start + 1]
                if last - first <= LONG_ROW:
                    for m in range(first, last):
                        if u_idx[m] == i:
                            pivot -= weight * inverse[j] * u_val[m]
        row = i - start + 1
        l_ptr[row], u_ptr[row], c_ptr[row] = lower, upper, crossing
        inverse[i] = 1 / max(pivot, 1e-15 * diagonal[i])


@Kernel
def _start(
    start: Index, stop: Index, l_ptr: Indices, l_idx: Indices, l_val: Singles,
    u_ptr: Indices, u_idx: Indices, u_val: Singles, c_ptr: Indices, c_idx: Indices, c_val: Singles,
    before: Singles, after: Singles, diagonal: Floats, inverse: Floats,
    b: Floats, x: OutFloats, rest: OutFloats,
) -> None:  # fmt: skip
    """Also leaves b - Dx + Ux in ``rest``, which is most of the residual."""
    last = 0.0
    for row in range(unsigned(stop - start)):
        i = unsigned(start + row)
        total = b[i]
        for k in range(l_ptr[row], l_ptr[row + 1]):
            total += l_val[k] * x[l_idx[k]]
        x[i] = last = (before[i] * inverse[i]) * last + total * inverse[i]
    for back in range(unsigned(stop - start)):
        i, row = unsigned(stop - 1 - back), unsigned(stop - start - 1 - back)
        total = 0.0
        for k in range(u_ptr[row], u_ptr[row + 1]):
            total += u_val[k] * x[u_idx[k]]
        known = b[i] + total + after[i] * last
        x[i] = last = (after[i] * inverse[i]) * last + (x[i] + total * inverse[i])
        rest[i] = known - diagonal[i] * last


@Kernel
def _restrict(
    start: Index, stop: Index, l_ptr: Indices, l_idx: Indices, l_val: Singles,
    u_ptr: Indices, u_idx: Indices, u_val: Singles, c_ptr: Indices, c_idx: Indices, c_val: Singles,
    before: Singles, after: Singles, diagonal: Floats, inverse: Floats,
    b: Floats, x: Floats, rest: Floats, group: Indices, weight: Floats, coarse: OutFloats,
) -> None:  # fmt: skip
    weighted, last = len(weight) > 0, 0.0
    for row in range(unsigned(stop - start)):
        i = unsigned(start + row)
        total, last = rest[i] + before[i] * last, x[i]
        for k in range(l_ptr[row], l_ptr[row + 1]):
            total += l_val[k] * x[l_idx[k]]
        for k in range(c_ptr[row], c_ptr[row + 1]):
            total += c_val[k] * x[c_idx[k]]
        coarse[group[i]] += total * weight[i] if weighted else total


@Kernel
def _finish(
    start: Index, stop: Index, l_ptr: Indices, l_idx: Indices, l_val: Singles,
    u_ptr: Indices, u_idx: Indices, u_val: Singles, c_ptr: Indices, c_idx: Indices, c_val: Singles,
    before: Singles, after: Singles, diagonal: Floats, inverse: Floats,
    b: Floats, x: Floats, change: OutFloats, out: OutFloats,
) -> None:  # fmt: skip
    last = 0.0
    for row in range(unsigned(stop - start)):
        i = unsigned(start + row)
        total = b[i] + after[i] * x[unsigned(min(i + 1, stop - 1))]
        for k in range(c_ptr[row], c_ptr[row + 1]):
            total += c_val[k] * x[c_idx[k]]
        for k in range(u_ptr[row], u_ptr[row + 1]):
            total += u_val[k] * x[u_idx[k]]
        for k in range(l_ptr[row], l_ptr[row + 1]):
            total += l_val[k] * out[l_idx[k]]
        link, own = before[i] * inverse[i], (total - diagonal[i] * x[i]) * inverse[i]
        change[i] = link * last + own
        out[i] = last = link * last + (x[i] + own)
    for back in range(unsigned(stop - start)):
        i, row = unsigned(stop - 1 - back), unsigned(stop - start - 1 - back)
        total = 0.0
        for k in range(u_ptr[row], u_ptr[row + 1]):
            total += u_val[k] * change[u_idx[k]]
        link, own = after[i] * inverse[i], total * inverse[i]
        out[i] += link * last + own
        change[i] = last = link * last + (change[i] + own)


@Kernel
def _residual(
    start: Index, stop: Index, l_ptr: Indices, l_idx: Indices, l_val: Singles,
    u_ptr: Indices, u_idx: Indices, u_val: Singles, c_ptr: Indices, c_idx: Indices, c_val: Singles,
    before: Singles, after: Singles, diagonal: Floats, inverse: Floats,
    b: Floats, x: Floats, out: OutFloats,
) -> None:  # fmt: skip
    last = 0.0
    for row in range(unsigned(stop - start)):
        i = unsigned(start + row)
        total = b[i] - diagonal[i] * x[i] + before[i] * last
        total, last = total + after[i] * x[unsigned(min(i + 1, stop - 1))], x[i]
        for k in range(l_ptr[row], l_ptr[row + 1]):
            total += l_val[k] * x[l_idx[k]]
        for k in range(u_ptr[row], u_ptr[row + 1]):
            total += u_val[k] * x[u_idx[k]]
        for k in range(c_ptr[row], c_ptr[row + 1]):
            total += c_val[k] * x[c_idx[k]]
        out[i] = total
