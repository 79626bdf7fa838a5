"""Standard solvers for (I - βP)x = g, each stopped by MacQueen's bound at a relative 1e-8.

This file imports nothing of sparsepe, so that another Python with PETSc can run it.
"""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from scipy.sparse import linalg as sla

from benchmarks.harness import Job

RTOL = 1e-8


class Problem:
    def __init__(self, folder: Path) -> None:
        self.P = sp.csr_array(sp.load_npz(folder / "P.npz"))
        with np.load(folder / "vectors.npz") as vectors:
            self.g, self.discount = vectors["cost"], float(vectors["discount"])

    def matrix(self) -> sp.csr_array:
        return sp.csr_array(sp.eye_array(len(self.g)) - self.discount * self.P)

    def proves(self, x: np.ndarray, residual: np.ndarray | None = None) -> bool:
        if residual is None:
            residual = self.g + self.discount * (self.P @ x) - x
        low, high = residual.min() / (1 - self.discount), residual.max() / (1 - self.discount)
        return within(low, high, x.min(), x.max())


def within(low: float, high: float, least: float, most: float) -> bool:
    """Whether values from least to most, whose errors lie from low to high, can meet RTOL."""
    shift = (low + high) / 2
    return high - shift <= RTOL * max(abs(most + shift), abs(least + shift))


def contender(solve: Callable[..., np.ndarray], *modules: str) -> Callable[[Path], Job]:
    def prepare(folder: Path) -> Job:
        problem = Problem(folder)
        for module in modules:
            __import__(module)

        def job() -> None:
            if not problem.proves(solve(problem)):
                raise SystemExit("stopped without a proof")

        return job

    return prepare


def _value_iteration(problem: Problem) -> np.ndarray:
    step, x, residual = problem.discount * problem.P, np.zeros_like(problem.g), problem.g
    while not problem.proves(x, residual):
        for _ in range(2):
            x += residual
            residual = step @ residual
    return x


def _bicgstab(problem: Problem, hierarchy: str = "") -> np.ndarray:
    A, preconditioner, x, steps = problem.matrix(), None, np.zeros_like(problem.g), 0
    if hierarchy:
        import pyamg

        preconditioner = getattr(pyamg, hierarchy)(A, coarse_solver="splu").aspreconditioner()

    def check(latest: np.ndarray) -> None:
        nonlocal steps, x
        steps, x = steps + 1, latest
        if (hierarchy or steps % 4 == 0) and problem.proves(x):
            raise StopIteration

    with suppress(StopIteration):
        for _ in range(20):  # Restart after a breakdown.
            x = sla.bicgstab(A, problem.g, x, rtol=1e-15, M=preconditioner, callback=check)[0]
    return x


def petsc(krylov: str, preconditioner: str, folder: Path) -> Job:
    """On any number of ranks, each of which has its own rows before the clock starts."""
    from petsc4py import PETSc

    problem = Problem(folder)
    n, leak = len(problem.g), 1 - problem.discount
    b = PETSc.Vec().createMPI(n)
    start, stop = b.getOwnershipRange()
    b.array[:], P = problem.g[start:stop], problem.P[start:stop]
    # No vector whose residual's 2-norm is above this can pass, so the full test waits until then.
    hopeful = 2 * n**0.5 * RTOL * np.abs(problem.g).max()
    every = 1 if preconditioner == "hypre" else 4
    PETSc.COMM_WORLD.barrier()

    def job() -> None:
        rows = sp.eye_array(stop - start, n, k=start, format="csr") - problem.discount * P
        A = PETSc.Mat().createAIJ((b.sizes,) * 2, csr=(rows.indptr, rows.indices, rows.data))
        x, residual, solver = b.duplicate(), b.duplicate(), PETSc.KSP().create()

        def proves(x: PETSc.Vec) -> bool:
            A.mult(x, residual)
            residual.aypx(-1.0, b)
            return within(
                residual.min()[1] / leak, residual.max()[1] / leak, x.min()[1], x.max()[1]
            )

        def test(ksp: object, step: int, norm: float) -> int:
            due = step and step % every == 0 and norm < hopeful
            return 2 if due and proves(solver.buildSolution()) else 0

        solver.setOperators(A)
        solver.setType(krylov)
        solver.getPC().setType(preconditioner)
        if preconditioner == "lu":
            solver.getPC().setFactorSolverType("mumps")
        else:
            solver.setPCSide(PETSc.PC.Side.RIGHT)
            solver.setTolerances(max_it=10**6)
            solver.setConvergenceTest(test)
        solver.solve(b, x)
        if not proves(x):
            raise SystemExit("stopped without a proof")
        solver.destroy(), A.destroy()

    return job


spsolve = contender(lambda problem: sla.spsolve(problem.matrix().tocsc(), problem.g))
value_iteration = contender(_value_iteration)
bicgstab = contender(_bicgstab)
classical = contender(partial(_bicgstab, hierarchy="ruge_stuben_solver"), "pyamg")
air = contender(partial(_bicgstab, hierarchy="air_solver"), "pyamg")
petsc_ilu = partial(petsc, "bcgs", "bjacobi")
petsc_hypre = partial(petsc, "bcgs", "hypre")
petsc_hypre_gmres = partial(petsc, "gmres", "hypre")
petsc_mumps = partial(petsc, "preonly", "lu")

CORES = len(os.sched_getaffinity(0))
PEERS = {
    "PETSc hypre, BiCGSTAB": f"linear_peers:petsc_hypre@{CORES}",
    "PETSc ILU": f"linear_peers:petsc_ilu@{CORES}",
    "PETSc ILU, one rank": "linear_peers:petsc_ilu",
    "value iteration with shift": "linear_peers:value_iteration",
    "PETSc hypre, GMRES": f"linear_peers:petsc_hypre_gmres@{CORES}",
    "PETSc MUMPS": f"linear_peers:petsc_mumps@{CORES}",
    "SciPy spsolve": "linear_peers:spsolve",
    "SciPy BiCGSTAB": "linear_peers:bicgstab",
    "PyAMG classical": "linear_peers:classical",
    "PyAMG AIR": "linear_peers:air",
}
