"""Rounded copies of a system's matrix, in the form that the methods work on."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from sparsepe._core.arrays import (
    Floats,
    Index,
    Indices,
    OutFloats,
    OutIndices,
    Sparse,
    csr_parts,
)
from sparsepe._core.compiling import Kernel
from sparsepe._core.threads import each, ranges, spread
from sparsepe.linalg.smoother import Smoother

NOWHERE = 2**32 - 1  # An index that stands for none.


@dataclass(frozen=True, eq=False)
class Matrix:
    """``diag(diagonal) - links``, where ``links ≥ 0`` has no diagonal entries.

    The leak is the row sum, kept apart since subtraction would lose it.
    """

    links: Sparse
    leak: Floats
    diagonal: Floats
    smoothers: dict[bool, Smoother] = field(default_factory=dict)

    @property
    def size(self) -> int:
        return len(self.leak)

    @cached_property
    def backlinks(self) -> Sparse:
        return self.links.T.tocsr()

    def smoother(self, transposed: bool) -> Smoother:
        """Made once for the matrix, and once for its transpose."""
        if transposed not in self.smoothers:
            links = self.backlinks if transposed else self.links
            self.smoothers[transposed] = Smoother(links, self.diagonal)
        return self.smoothers[transposed]

    def assembled(self) -> Sparse:
        """The matrix as other libraries take it."""
        return sp.csr_array(sp.diags_array(self.diagonal) - self.links)


def product(matrix: Sparse, x: Floats, out: Floats | None = None) -> Floats:
    """``matrix @ x`` on all threads."""
    rows = matrix.shape[0]
    out = np.empty(rows) if out is None else out
    spread(_product, rows, *csr_parts(matrix), x, out, weight=1 + matrix.nnz // (8 * rows + 1))
    return out


def summed_rows(matrix: Sparse) -> Floats:
    """As ``row_sums``, on all threads."""
    return product(matrix, np.empty(0))


def group_members(group: Indices, count: int) -> tuple[Indices, Indices]:
    """Sort positions by group, stably: where each group starts, and the sorted positions."""
    starts, members = np.zeros(count + 2, np.uint32), np.empty(len(group), np.uint32)
    _sort_by_group(group, starts, members)
    return starts[:-1], members


def merge(
    links: Sparse, leak: Floats, factors: Floats, starts: Indices, members: Indices, group: Indices
) -> Matrix:
    """Sum the rows, each times its factor, and the columns of each group.

    Links into ``group == NOWHERE`` become leak, so groups of one select and renumber a submatrix.
    The ``leak`` is of the rows before merging, and takes no factor.
    """
    count = len(starts) - 1
    indptr = np.zeros(count + 1, np.uint32)
    new_leak, diagonal = np.empty(count), np.empty(count)

    def merge_range(span: tuple[int, int]) -> tuple[Indices, Floats, int]:
        # Pages that are never written take no memory.
        indices, data = np.empty(links.nnz, np.uint32), np.empty(links.nnz)
        slot = np.zeros(count if count < len(members) else 0, np.uint32)
        outputs = slot, indptr, indices, data, new_leak, diagonal
        used = _merge(*span, *csr_parts(links), leak, factors, starts, members, group, *outputs)
        return indices, data, used

    (indices, data, total), *others = each(merge_range, ranges(count, weight=4))
    for more_indices, more_data, used in others:
        indices[total : total + used], data[total : total + used] = (
            more_indices[:used],
            more_data[:used],
        )
        total += used
    return Matrix(unchecked(np.cumsum(indptr, out=indptr), indices, data), new_leak, diagonal)


def unchecked(indptr: Indices, indices: Indices, data: Floats) -> Sparse:
    """A square matrix on the heads of longer arrays, which SciPy's constructor would copy."""
    links = sp.csr_array((len(indptr) - 1,) * 2)
    links.data, links.indices = data[: indptr[-1]], indices[: indptr[-1]].view(np.int32)
    links.indptr = indptr.view(np.int32)
    return links


@Kernel
def _merge(
    start: Index, stop: Index, indptr: Indices, indices: Indices, data: Floats,
    leak: Floats, factors: Floats, starts: Indices, members: Indices, group: Indices,
    slot: OutIndices, lengths: OutIndices, new_indices: OutIndices, new_data: OutFloats,
    new_leak: OutFloats, diagonal: OutFloats,
) -> int:  # fmt: skip
    used = 0
    repeats = len(slot) > 0
    for row in range(start, stop):
        first = used
        lost = kept = 0.0
        for member in range(starts[row], starts[row + 1]):
            i = members[member]
            lost += leak[i]
            for k in range(indptr[i], indptr[i + 1]):
                column, weight = group[indices[k]], factors[i] * data[k]
                if column == NOWHERE:
                    lost += weight
                elif column != row:
                    kept += weight
                    if repeats:
                        if slot[column] > first:
                            new_data[slot[column] - 1] += weight
                            continue
                        slot[column] = used + 1
                    new_indices[used], new_data[used] = column, weight
                    used += 1
        lengths[row + 1], new_leak[row], diagonal[row] = used - first, lost, lost + kept
    return used


@Kernel
def _sort_by_group(group: Indices, starts: OutIndices, members: OutIndices) -> None:
    for i in range(len(group)):
        starts[group[i] + 2] += 1
    for i in range(2, len(starts)):
        starts[i] += starts[i - 1]
    for i in range(len(group)):
        members[starts[group[i] + 1]] = i
        starts[group[i] + 1] += 1


@Kernel
def _product(
    start: Index, stop: Index, indptr: Indices, indices: Indices, data: Floats,
    x: Floats, out: OutFloats,
) -> None:  # fmt: skip
    """An empty x stands for ones."""
    for i in range(start, stop):
        total = 0.0
        for k in range(indptr[i], indptr[i + 1]):
            total += data[k] * x[indices[k]] if len(x) else data[k]
        out[i] = total
