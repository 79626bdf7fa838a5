"""Solve a system in parts, each of which links only to the parts before it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sparsepe._core.arrays import Floats, Index, Indices, OutFloats
from sparsepe._core.compiling import Kernel
from sparsepe._core.threads import spread
from sparsepe.linalg.matrix import NOWHERE, Matrix, merge, product
from sparsepe.linalg.method import Goal, Method, Record, Unsuited
from sparsepe.linalg.ordering import flow_order
from sparsepe.linalg.substitution import SMALL_COMPONENT, Substitution
from sparsepe.linalg.system import System


@dataclass(frozen=True)
class Part:
    rows: Indices
    method: Method

    @classmethod
    def of(cls, system: System, rows: Indices, build: Callable[[Matrix], Method]) -> Part:
        """The submatrix on some rows, in their order."""
        steps = np.arange(len(rows) + 1, dtype=np.uint32)
        place = np.full(system.size, NOWHERE, np.uint32)
        place[rows] = steps[:-1]
        leak = np.full(system.size, system.leak)
        matrix = merge(system.weights, leak, system.multipliers, steps, rows, place)
        return cls(rows, build(matrix))

    def solve(self, b: Floats, goal: Goal, x: Floats) -> None:
        """Write this part's share of the solution, or of a partial one, into x."""
        rows, known = self.rows, np.empty(len(self.rows))
        spread(_move, len(rows), rows, b, known, True)
        try:
            spread(_move, len(rows), rows, self.method.solve(known, goal), x, False)
        except Unsuited as failure:
            if failure.partial is not None:
                x[rows] = failure.partial
                failure.partial = x
            raise


@Kernel
def _move(
    start: Index, stop: Index, rows: Indices, source: Floats, target: OutFloats, gather: bool
) -> None:
    for i in range(start, stop):
        if gather:
            target[i] = source[rows[i]]
        else:
            target[rows[i]] = source[i]


class Parts(Method):
    def __init__(self, system: System, parts: list[Part]) -> None:
        self.system, self.parts = system, parts
        self.name = "none"

    def solve(self, b: Floats, goal: Goal) -> Floats:
        system, x = self.system, np.zeros(len(b))
        for number, part in enumerate(self.parts[::-1] if goal.transposed else self.parts):
            known = b
            if number and goal.transposed:
                known = b + (system.multipliers * x) @ system.weights
            elif number:
                known = b + system.multipliers * product(system.weights, x)
            try:
                part.solve(known, goal, x)
            finally:
                by_size = sorted(self.parts, key=lambda part: -len(part.rows))
                self.name = " and ".join(dict.fromkeys(part.method.name for part in by_size))
        return x

    def escalate(self) -> bool:
        return any(part.method.escalate() for part in self.parts)


def whole(system: System, build: Callable[[Matrix], Method]) -> Parts:
    """All free rows as one part."""
    return Parts(system, [Part.of(system, np.flatnonzero(~system.fixed).astype(np.uint32), build)])


def by_components(system: System, build: Callable[[Matrix], Method], record: Record) -> Parts:
    """Substitution before and after a core, which spans all large components."""
    order, starts = system.components.order, system.components.starts
    sizes = np.diff(starts)
    large = np.flatnonzero(sizes > SMALL_COMPONENT)
    record.lines.append(
        f"Strongly connected components: {len(sizes):,}, the largest of size {sizes.max():,}."
    )

    def small(first: int, last: int) -> list[Part]:
        if first == last:
            return []
        rows, blocks = order[starts[first] : starts[last]], starts[first : last + 1] - starts[first]
        return [Part.of(system, rows, lambda matrix: Substitution(matrix, blocks, record))]

    if not len(large):
        return Parts(system, small(0, len(sizes)))
    first, last = int(large[0]), int(large[-1]) + 1
    core = order[starts[first] : starts[last]]
    if system.spans_far or _nearly_deterministic(system):
        record.lines.append("Renumbered along the flow.")
        # For a small core, or one of bare cycles, the search's own order will do.
        if 8 * len(core) > system.size and system.weights.nnz > 1.2 * system.size:
            core = flow_order(system, core)
    else:
        # A local numbering is usually a lattice's, and gives regular aggregates.
        inside = np.zeros(system.size, bool)
        inside[core] = True
        core = np.flatnonzero(inside).astype(np.uint32)
    return Parts(system, [*small(0, first), Part.of(system, core, build), *small(last, len(sizes))])


def _nearly_deterministic(system: System) -> bool:
    rows = system.weights[np.random.default_rng(0).integers(0, system.size, 500)]
    return bool(rows.max(axis=1).sum() > 0.9 * rows.sum())
