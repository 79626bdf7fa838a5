"""A numbering that follows the flow, for systems whose own numbering does not."""

from __future__ import annotations

import numpy as np

from sparsepe._core.arrays import Floats, Indices, OutFloats, OutIndices, csr_parts
from sparsepe._core.compiling import Kernel
from sparsepe.linalg.system import System

WEAK = 0.15  # A link under this share of its row's strongest does not pull rows together.
PLACED, WAITING, QUEUED = 0, 1, 2


def flow_order(system: System, rows: Indices) -> Indices:
    """Some rows, reordered so that each follows those it leads to, as far as cycles allow.

    Where cycles forbid it, the order spreads breadth first along strong links. So a one-way flow
    becomes triangular, and a lattice is swept in fronts.
    """
    n, weights = system.size, system.weights
    status, order = np.zeros(n, np.uint32), np.empty(len(rows), np.uint32)
    status[rows] = WAITING
    work = np.zeros(n, np.uint32), np.zeros(n), np.empty(len(rows), np.uint32)
    _cascade(*csr_parts(weights), *csr_parts(weights.T.tocsr()), rows, status, *work, order)
    return order


@Kernel
def _cascade(
    indptr: Indices, indices: Indices, data: Floats,
    back_ptr: Indices, back_idx: Indices, back_data: Floats, roots: Indices,
    status: OutIndices, pending: OutIndices, strong: OutFloats, front: OutIndices,
    order: OutIndices,
) -> None:  # fmt: skip
    for i in range(len(status)):
        for k in range(indptr[i], indptr[i + 1]):
            if indices[k] != i and status[indices[k]] == WAITING:
                pending[i] += 1
                strong[i] = max(strong[i], WEAK * data[k])
    placed = head = tail = root = 0
    for done in range(len(order)):
        while done == placed:  # Every row left waits for another, so a cycle must be cut.
            if head < tail:
                i, head = front[head], head + 1
            else:
                i, root = roots[root], root + 1
            if status[i] != PLACED:
                order[placed], status[i] = i, PLACED
                placed += 1
        j = order[done]
        for k in range(back_ptr[j], back_ptr[j + 1]):
            i = back_idx[k]
            if status[i] == PLACED:
                continue
            pending[i] -= 1
            if pending[i] == 0:
                order[placed], status[i] = i, PLACED
                placed += 1
            elif status[i] == WAITING and back_data[k] >= strong[i]:
                front[tail], status[i] = i, QUEUED
                tail += 1
