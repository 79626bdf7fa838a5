"""The rule that chooses methods. docs/solver.md states it for users."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from sparsepe._core.arrays import Floats
from sparsepe.linalg.classical import Hierarchy
from sparsepe.linalg.components import has_many_sources
from sparsepe.linalg.cut import Cut, has_small_cut
from sparsepe.linalg.direct import Banded, SparseLU, is_narrow
from sparsepe.linalg.elimination import Elimination, is_thin
from sparsepe.linalg.incomplete import Incomplete
from sparsepe.linalg.krylov import Preconditioned
from sparsepe.linalg.matrix import Matrix
from sparsepe.linalg.method import Ladder, Method, Record
from sparsepe.linalg.multigrid import Level
from sparsepe.linalg.parts import by_components, whole
from sparsepe.linalg.paths import Paths
from sparsepe.linalg.probe import Probe
from sparsepe.linalg.system import System

SMALL = 1_000  # Rows up to which LU is quick whatever the fill.

Rung = tuple[str, Callable[[], Method]]


def choose(system: System, method: str, record: Record) -> Ladder:
    """The ladder for "auto", "direct" or "iterative"."""
    lu: Rung = "sparse LU", lambda: whole(system, partial(SparseLU, record=record))
    core = partial(core_ladder, record=record, factorise=method != "iterative")
    rungs: list[Rung] = [("solving by components", lambda: by_components(system, core, record))]
    if method == "direct":
        record.lines.append("A direct method was asked for.")
        rungs.insert(0, lu)
    elif method == "auto" and system.size <= SMALL:
        record.lines.append("The system is small enough to factorise.")
        rungs.insert(0, lu)
    elif system.spans_far and system.weights.nnz >= 2 * system.size:
        record.lines.append("Most links reach far, so sweeps alone may converge fast.")
        rungs.insert(0, (Probe.name, lambda: Probe(system, record)))
    elif method == "auto" and system.spans_far and _is_like_a_permutation(system):
        # A search would wait for memory at every step, while this overlaps its reads.
        record.lines.append("Rows have one link, which forms paths and cycles that reach far.")
        paths = partial(Paths, record=record, build=core)
        rungs.insert(0, (Paths.name, lambda: whole(system, paths)))
    return Ladder(rungs, record)


def _is_like_a_permutation(system: System) -> bool:
    return system.weights.nnz <= system.size and not has_many_sources(system.weights)


def core_ladder(matrix: Matrix, record: Record, factorise: bool, eliminate: bool = True) -> Ladder:
    """The ladder for a matrix that substitution cannot take apart."""
    methods = Methods(matrix, record)
    first: list[Rung] = []
    late: list[Rung] = []
    if factorise:
        late.append((SparseLU.name, lambda: SparseLU(matrix, record, guarded=True)))
        if is_narrow(matrix):
            first.append((Banded.name, lambda: Banded(matrix, record)))
        elif matrix.size <= SMALL:
            first, late = late, []
        elif eliminate and is_thin(matrix):
            rest = partial(core_ladder, record=record, factorise=True, eliminate=False)
            first.append(("elimination", lambda: Elimination(matrix, record, rest)))
    sweeping = Cut if has_small_cut(matrix) else Incomplete
    rungs: list[Rung] = [
        *first,
        (sweeping.name, lambda: sweeping(matrix, record)),
        ("multigrid", methods.multigrid),
        ("weighted multigrid", partial(methods.weighted, 30, 120)),
        ("reweighted multigrid", partial(methods.weighted, 45, 400)),
        *late,
        ("classical multigrid", partial(methods.classical, air=False)),
        ("AIR multigrid", partial(methods.classical, air=True)),
        ("multigrid with more patience", partial(methods.weighted, 300, 2_000)),
    ]
    return Ladder(rungs, record, matrix.residual)


class Methods:
    """Iterative methods for one matrix, which share their set-up."""

    def __init__(self, matrix: Matrix, record: Record) -> None:
        self.matrix, self.record = matrix, record
        self.top = Level(matrix)
        self.weight: Floats | None = None

    def multigrid(self) -> Method:
        self.top.build_soft()
        return self._cycling("multigrid", 24, 200)

    def weighted(self, grace: int, patience: int) -> Method:
        for _ in range(2):
            self.weight = self.top.build(np.ones(self.matrix.size), self.weight)
        return self._cycling("weighted multigrid", grace, patience)

    def classical(self, *, air: bool) -> Method:
        name = "AIR multigrid" if air else "classical multigrid"
        cycle = Hierarchy(self.matrix, air=air).cycle
        return Preconditioned(name, self.matrix, self.record, 18, 150, cycle)

    def _cycling(self, name: str, grace: int, patience: int) -> Method:
        sizes = " > ".join(f"{size:,}" for size in self.top.sizes())
        self.record.lines.append(f"Built {name} on levels of {sizes}.")
        return Preconditioned(name, self.matrix, self.record, grace, patience, self.top.cycle)
