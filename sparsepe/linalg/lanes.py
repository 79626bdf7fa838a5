"""Gauss-Seidel on sixteen right-hand sides at once, for a system that is far from singular.

Sixteen singles fill a cache line and a vector register, so a sweep costs little more than it does
for one. Residuals in doubles restore the accuracy. Importing this loads Numba.
"""

from __future__ import annotations

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from sparsepe._core.arrays import Floats, Sparse, Table, csr_parts, row_of_entry, scale_rows
from sparsepe._core.compiling import signed
from sparsepe._core.packs import aligned
from sparsepe._core.progress import report
from sparsepe._core.threads import each, thread_count

LANES = 16
AHEAD = 40  # Rows of x are fetched this many links early, since far ones miss the cache.
DEEPEST = 1e-5  # What one pass in single precision can take off the residual.
FLOOR = 1e-20  # Keeps tails out of the subnormal range, where some processors crawl.

compiled: Any = numba.njit(cache=True, nogil=True, fastmath={"contract"})


@intrinsic
def _relax(
    typing: Any, i: Any, start: Any, stop: Any, ahead: Any, indices: Any, data: Any, b: Any, x: Any
) -> Any:
    """``x[i] = b[i] + Σ data[k] x[indices[k]]``, as vectors, which a loop would not become."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector, whole = ir.VectorType(ir.FloatType(), LANES), ir.IntType(64)
        columns, weights, known, unknown = (
            context.make_array(kind)(context, builder, value).data
            for kind, value in zip(signature.args[4:], arguments[4:], strict=True)
        )

        form = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        prefetch = cgutils.get_or_insert_function(builder.module, form, "llvm.prefetch.p0")

        def row(table: Any, number: Any) -> Any:
            return builder.gep(
                builder.bitcast(table, vector.as_pointer()), [number], source_etype=vector
            )

        total = cgutils.alloca_once_value(
            builder, builder.load(row(known, arguments[0]), align=4, typ=vector)
        )
        with cgutils.for_range_slice(builder, arguments[1], arguments[2], whole(1)) as (k, _):
            column = builder.zext(builder.load(builder.gep(columns, [k])), whole)
            coming = builder.load(builder.gep(columns, [builder.add(k, arguments[3])]))
            address = builder.bitcast(row(unknown, builder.zext(coming, whole)), cgutils.voidptr_t)
            builder.call(prefetch, [address, *map(cgutils.int32_t, (0, 3, 1))])
            weight = builder.insert_element(
                vector(None), builder.load(builder.gep(weights, [k])), whole(0)
            )
            weight = builder.shuffle_vector(
                weight, weight, ir.VectorType(ir.IntType(32), LANES)(None)
            )
            term = builder.fmul(weight, builder.load(row(unknown, column), align=4, typ=vector))
            builder.store(builder.fadd(builder.load(total), term), total)
        builder.store(builder.load(total), row(unknown, arguments[0]), align=4)

    return types.none(*[types.int64] * 4, indices, data, b, x), generate


@compiled
def _sweep(indptr: Any, indices: Any, data: Any, b: Any, x: Any, backward: bool) -> float:
    """Returns the largest change in a sample of the rows."""
    n, change, before = len(x), 0.0, np.empty(LANES, np.float32)
    for place in range(n):
        i = n - 1 - place if backward else place
        behind, left = signed(indptr[i]), len(data) - signed(indptr[i + 1])
        ahead = -min(AHEAD, behind) if backward else min(AHEAD, left)
        if place % 61:
            _relax(i, indptr[i], indptr[i + 1], ahead, indices, data, b, x)  # type: ignore[call-arg]
            continue
        for lane in range(LANES):
            before[lane] = x[i, lane]
        _relax(i, indptr[i], indptr[i + 1], ahead, indices, data, b, x)  # type: ignore[call-arg]
        for lane in range(LANES):
            change = max(change, abs(x[i, lane] - before[lane]))
    return change


@compiled
def _load(residuals: Any, units: Any, pivots: Any, b: Any) -> None:
    for i in range(len(b)):
        for lane in range(LANES):
            b[i, lane] = FLOOR + (
                residuals[lane, i] * units[lane] / pivots[i] if lane < len(units) else 0
            )


@compiled
def _add(x: Any, sizes: Any, solutions: Any) -> None:
    for i in range(len(x)):
        for lane in range(len(sizes)):
            solutions[lane, i] += x[i, lane] * sizes[lane]


@compiled
def _residual(
    indptr: Any, indices: Any, data: Any, factor: float, b: Any, y: Any, out: Any
) -> tuple[float, float]:
    peak = total = 0.0
    for i in range(len(b)):
        mean = 0.0
        for k in range(indptr[i], indptr[i + 1]):
            mean += data[k] * y[indices[k]]
        out[i] = left = b[i] - y[i] + factor * mean
        peak, total = max(peak, abs(left)), total + abs(left)
    return peak, total


def _aligned(rows: int) -> Any:
    return aligned(rows * LANES // 2).view(np.float32).reshape(rows, LANES)


class Lanes:
    """Solves (I - factor P)y = b, where P or its transpose is substochastic."""

    def __init__(self, P: Sparse, factor: float) -> None:
        self.P, self.factor = P, factor
        self.pivots = 1 - factor * P.diagonal()
        links = scale_rows(P, factor / self.pivots).data.astype(np.float32)
        links[P.indices == row_of_entry(P)] = 0.0
        self.links = *csr_parts(P)[:2], links

    def solve(self, B: Table, targets: Floats, summed: bool) -> Table | None:
        """Bring each residual's sup-norm, or 1-norm, under its target. None if that stalls."""
        Y, B = np.zeros(B.shape), np.ascontiguousarray(B)
        count = -(-len(B) // LANES)
        count = min(len(B), -(-count // thread_count()) * min(thread_count(), max(count, 2)))
        cuts = [slice(len(B) * k // count, len(B) * (k + 1) // count) for k in range(count)]
        for first in range(0, count, thread_count()):
            report("sweeping", first / count)
            groups = [
                _Group(self, B[c], Y[c], targets[c], summed)
                for c in cuts[first : first + thread_count()]
            ]
            while groups := [group for group in groups if group.needed < 1]:
                if not all(each(_Group.advance, groups)):
                    return None
        return Y


class _Group:
    """Up to sixteen right-hand sides, which one thread solves."""

    def __init__(self, lanes: Lanes, B: Table, Y: Table, targets: Floats, summed: bool) -> None:
        self.lanes, self.B, self.Y, self.targets, self.summed = lanes, B, Y, targets, summed
        self.left, self.b, self.x = np.empty(B.shape), _aligned(B.shape[1]), _aligned(B.shape[1])
        self.change: float | None = None
        self._begin(B, [(np.abs(b).max(), np.abs(b).sum()) for b in B])

    def _begin(self, residuals: Table, norms: Any) -> None:
        self.sizes, errors = np.array(norms).T[[0, int(self.summed)]]
        self.needed = float(np.min(self.targets / np.maximum(errors, 1e-300) + (errors == 0)))
        if self.needed < 1:
            _load(residuals, 1 / np.maximum(self.sizes, 1e-300), self.lanes.pivots, self.b)
            self.x[:], self.change = FLOOR, None

    def advance(self) -> bool:
        """Some sweeps, so that Ctrl-C is heard between calls. False if a pass gained too little."""
        passes = np.ceil(np.log(self.needed / 2) / np.log(DEEPEST) - 0.1)
        goal = (self.needed / 2) ** (1 / max(passes, 1))
        for _ in range(5):
            change = max(_sweep(*self.lanes.links, self.b, self.x, back) for back in (False, True))
            floored = self.change is not None and self.change <= change < 1e-3
            self.change = change
            if change <= goal or floored or not np.isfinite(change):
                break
        else:
            return True
        _add(self.x, self.sizes, self.Y)
        P, before = csr_parts(self.lanes.P), self.needed
        columns = zip(self.B, self.Y, self.left, strict=True)
        self._begin(self.left, [_residual(*P, self.lanes.factor, *column) for column in columns])
        return self.needed >= min(1, 1.2 * before)
