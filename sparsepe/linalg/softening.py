"""Correct a coarse matrix for the resistance inside its aggregates.

Summing over aggregates keeps drift and leak right, but lets diffusion cross an aggregate for free.
So the flow that two aggregates exchange is put in series with the links inside them. Row sums and
column sums stay as they are, and the result is still an M-matrix.
"""

from __future__ import annotations

import numpy as np

from sparsepe._core.arrays import Floats, Index, Indices, OutFloats, OutIndices, csr_parts
from sparsepe._core.compiling import Kernel
from sparsepe._core.threads import each, ranges
from sparsepe.linalg.matrix import Matrix, group_members
from sparsepe.linalg.pivots import LONG_ROW

DEEPEST = 3.3  # An aggregate counts as at most this many members deep.
SHUT = 0.1  # One that lets out less than this share of its flow is even inside, and left alone.


def soften(matrix: Matrix, group: Indices, coarse: Matrix) -> None:
    """Change ``coarse`` in place."""
    links, count = csr_parts(coarse.links), coarse.size
    fine = *csr_parts(matrix.links), group, *group_members(group, count)
    latest, inside = np.zeros(coarse.links.nnz, np.uint32), np.empty(coarse.links.nnz)

    def measure(span: tuple[int, int]) -> None:
        _measure(*span, *fine, *links, np.empty(count, np.uint32), latest, inside)

    each(measure, ranges(count, weight=4))
    _cut(*links, inside, coarse.leak, coarse.diagonal)


@Kernel
def _measure(
    start: Index, stop: Index, indptr: Indices, indices: Indices, data: Floats, group: Indices,
    starts: Indices, members: Indices, coarse_ptr: Indices, coarse_idx: Indices, summed: Floats,
    slot: OutIndices, latest: OutIndices, inside: OutFloats,
) -> None:  # fmt: skip
    """For each coarse link, the resistance from the middle of its row, over the link's own.

    An aggregate is as deep as its members outnumber those that have the link. -1 means no change.
    """
    for row in range(start, stop):
        outflow = inner = inner_links = 0.0
        for k in range(coarse_ptr[row], coarse_ptr[row + 1]):
            slot[coarse_idx[k]], inside[k] = k, 0.0
            outflow += summed[k]
        for member in range(starts[row], starts[row + 1]):
            i = members[member]
            for k in range(indptr[i], indptr[i + 1]):
                column = group[indices[k]]
                if column == row:
                    inner, inner_links = inner + data[k], inner_links + 1
                elif latest[slot[column]] != i + 1:
                    latest[slot[column]] = i + 1
                    inside[slot[column]] += 1
        # Along a path, a step between aggregates is as smooth as a slope, so the sum is right.
        wide = coarse_ptr[row + 1] - coarse_ptr[row] >= 3 and outflow > SHUT * (outflow + inner)
        for k in range(coarse_ptr[row], coarse_ptr[row + 1]):
            depth = min((starts[row + 1] - starts[row]) / inside[k], DEEPEST)
            # A link far weaker than those inside is a bottleneck, which they hardly add to.
            strength = min(2 * summed[k] / inside[k] * inner_links / (inner + 1e-300), 1.0)
            inside[k] = strength * (depth - 1) / 2 if wide else -1.0


@Kernel
def _cut(
    indptr: Indices, indices: Indices, data: OutFloats, inside: Floats, leak: Floats,
    diagonal: OutFloats,
) -> None:  # fmt: skip
    for i in range(len(leak)):
        total = leak[i]
        for k in range(indptr[i], indptr[i + 1]):
            j = indices[k]
            if j > i and inside[k] >= 0 and indptr[j + 1] - indptr[j] <= LONG_ROW:
                for m in range(indptr[j], indptr[j + 1]):
                    if indices[m] == i and inside[m] >= 0:
                        cut = min(data[k], data[m]) * (1 - 1 / (1 + inside[k] + inside[m]))
                        data[k] -= cut
                        data[m] -= cut
            total += data[k]
        diagonal[i] = total
