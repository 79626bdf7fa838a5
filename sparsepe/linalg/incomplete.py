"""BiCGSTAB on both sides of an incomplete LU, by Eisenstat's trick: a step reads each link once.

With A = D - L - U - C and pivots E, the matrix solved is E (E - L)⁻¹ A (E - U)⁻¹ E. C holds the
links that cross threads, and the weak ones that reach far. Each of the three is a flat list of
links, since rows of uneven length would cost a mispredicted branch each.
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
    csr_parts,
    sample_entries,
)
from sparsepe._core.compiling import Kernel, unsigned
from sparsepe._core.threads import each
from sparsepe.linalg.krylov import Krylov
from sparsepe.linalg.matrix import Matrix
from sparsepe.linalg.method import Goal, Record, Unsuited
from sparsepe.linalg.smoother import LONG_ROW, blocks

FAR = 2**14  # A link that is longer than this is likely to miss the cache.
WEAK = 0.03  # As a share of its row's diagonal.
LARGE = 50_000
LEAKY = 0.002  # With this share of a row leaking, some dozens of steps usually do.


class Incomplete(Krylov):
    name = "BiCGSTAB with incomplete LU"

    def __init__(self, matrix: Matrix, record: Record) -> None:
        rows, columns, weights = sample_entries(matrix.links)
        share = weights / matrix.diagonal[rows]
        distance, leak = np.abs(columns - rows), matrix.leak.mean() / matrix.diagonal.mean()
        lower, upper = share[columns < rows].sum(), share[columns > rows].sum()
        # Multigrid, which comes next, is slow to set up on scattered links.
        scattered = ((distance > FAR) & (share < WEAK)).sum() > 0.05 * len(
            rows
        ) and leak > LEAKY / 4
        grace, patience = 24 if leak > LEAKY else 15 if scattered else 6, 200 if scattered else 60
        super().__init__(self.name, matrix, None, record, grace, patience)
        self.mostly_lower = bool(lower > upper)
        local = matrix.size > LARGE and (distance > matrix.size / 30).sum() < 0.02 * len(rows)
        self.diffusive = local and leak < LEAKY and min(lower, upper) > 0.2 * (lower + upper)
        self.factors: dict[bool, list[tuple[Any, ...]]] = {}
        self.pivots: dict[bool, Floats] = {}
        self.z = np.empty(matrix.size)

    def solve(self, b: Floats, goal: Goal) -> Floats:
        if self.diffusive and not self.factors and goal.absolute < 1e-5 * goal.norm(b):
            raise Unsuited("it is slow where links are local, run both ways, and leak little")
        return super().solve(b, goal)

    def _begin(self, b: Floats, transposed: bool) -> Floats:
        if transposed not in self.factors:
            self._factorise(transposed)
        r, zero = np.empty(len(b)), np.zeros(len(b))
        self._left(b, zero, r, b, transposed)
        return r

    def _image(
        self, p: Floats, out: Floats, other: Floats, transposed: bool
    ) -> tuple[Floats, float, float]:
        pivots = self.pivots[transposed]
        each(lambda f: _right(*f[:5], pivots, p, self.z), self.factors[transposed])
        mixed, square = np.sum(self._left(p, self.z, out, other, transposed), axis=0)
        return self.z, mixed, square

    def _left(self, p: Floats, z: Floats, out: Floats, other: Floats, transposed: bool) -> Any:
        vectors = self.pivots[transposed], self.matrix.diagonal, p, z, out, other
        return each(lambda f: _left(*f[:2], *f[5:], *vectors), self.factors[transposed])

    def _factorise(self, transposed: bool) -> None:
        """The heavier triangle goes on the right, so that residuals stay near the true ones."""
        matrix, backward = self.matrix, self.mostly_lower != transposed
        links = matrix.backlinks if transposed else matrix.links
        pivots = self.pivots[transposed] = np.empty(matrix.size)

        def split(span: tuple[int, int]) -> tuple[Any, ...]:
            room = links.indptr[span[1]] - links.indptr[span[0]]
            lists = [np.empty(room, kind) for kind in (np.uint32, np.uint32, float) * 3]
            counts = _split(*span, backward, *csr_parts(links), matrix.diagonal, pivots, *lists)
            return *span, *(array[: counts[k // 3]] for k, array in enumerate(lists))

        self.factors[transposed] = each(split, blocks(links, matrix.diagonal))


@Kernel
def _split(
    start: Index, stop: Index, backward: bool, indptr: Indices, indices: Indices, data: Floats,
    diagonal: Floats, pivots: OutFloats, u_row: OutIndices, u_col: OutIndices, u_val: OutFloats,
    l_row: OutIndices, l_col: OutIndices, l_val: OutFloats,
    c_row: OutIndices, c_col: OutIndices, c_val: OutFloats,
) -> tuple[int, int, int]:  # fmt: skip
    """Find the pivots, and list the links over them."""
    upper = lower = crossing = 0
    for place in range(start, stop):
        i = unsigned(stop - 1 - (place - start) if backward else place)
        pivot, firsts = diagonal[i], (upper, lower, crossing)
        for k in range(indptr[i], indptr[i + 1]):
            j, weight = indices[k], data[k]
            far = max(i, j) - min(i, j) > FAR and weight < WEAK * diagonal[i]
            if j < start or j >= stop or far:
                c_row[crossing], c_col[crossing], c_val[crossing] = i, j, weight
                crossing += 1
            elif (j > i) != backward:
                u_row[upper], u_col[upper], u_val[upper] = i, j, weight
                upper += 1
            else:
                l_row[lower], l_col[lower], l_val[lower] = i, j, weight
                lower += 1
                if indptr[j + 1] - indptr[j] <= LONG_ROW:
                    for m in range(indptr[j], indptr[j + 1]):
                        if indices[m] == i:
                            pivot -= weight * data[m] / pivots[j]
        pivots[i] = max(pivot, 1e-15 * diagonal[i])
        inverse = 1 / pivots[i]
        for k in range(firsts[0], upper):
            u_val[k] *= inverse
        for k in range(firsts[1], lower):
            l_val[k] *= inverse
        for k in range(firsts[2], crossing):
            c_val[k] *= inverse
    return upper, lower, crossing


@Kernel
def _right(
    start: Index, stop: Index, row: Indices, column: Indices, value: Floats,
    pivots: Floats, p: Floats, z: OutFloats,
) -> None:  # fmt: skip
    """z = (E - U)⁻¹ p."""
    for i in range(start, stop):
        z[i] = p[i] / pivots[i]
    for back in range(len(row)):
        k = unsigned(len(row) - 1 - back)
        z[row[k]] += value[k] * z[column[k]]


@Kernel
def _left(
    start: Index, stop: Index, l_row: Indices, l_col: Indices, l_val: Floats,
    c_row: Indices, c_col: Indices, c_val: Floats,
    pivots: Floats, diagonal: Floats, p: Floats, z: Floats, out: OutFloats, other: Floats,
) -> tuple[float, float]:  # fmt: skip
    """out = E (E - L)⁻¹ Az, with its inner products. Az = (E - L)z + p + (D - 2E - C)z."""
    for i in range(start, stop):
        out[i] = (p[i] + (diagonal[i] - 2 * pivots[i]) * z[i]) / pivots[i]
    for k in range(len(c_row)):
        out[c_row[k]] -= c_val[k] * z[c_col[k]]
    for k in range(len(l_row)):
        out[l_row[k]] += l_val[k] * out[l_col[k]]
    mixed = square = 0.0
    for i in range(start, stop):
        out[i] = total = (out[i] + z[i]) * pivots[i]
        mixed += total * other[i]
        square += total * total
    return mixed, square
