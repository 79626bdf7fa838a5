"""Standard solvers for (I - βP)x = g, each stopped by MacQueen's bound at a relative 1e-8.

This file imports nothing of sparsepe, so that another Python with PETSc can run it.
"""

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
        shift = (low + high) / 2
        return high - shift <= RTOL * max(abs(x.max() + shift), abs(x.min() + shift))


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


def _petsc(problem: Problem, krylov: str, preconditioner: str) -> np.ndarray:
    from petsc4py import PETSc

    A = problem.matrix()
    matrix = PETSc.Mat().createAIJ(A.shape, csr=(A.indptr, A.indices, A.data))
    x, b = matrix.createVecs()
    b.array[:] = problem.g
    solver = PETSc.KSP().create()
    solver.setOperators(matrix)
    solver.setType(krylov)
    solver.getPC().setType(preconditioner)
    if preconditioner == "lu":
        solver.getPC().setFactorSolverType("mumps")
    else:
        solver.setPCSide(PETSc.PC.Side.RIGHT)
        # No vector whose 2-norm is above this can pass, so the full test waits until then.
        hopeful = 2 * len(problem.g) ** 0.5 * RTOL * np.abs(problem.g).max()
        every = 1 if preconditioner == "hypre" else 4

        def test(ksp: object, step: int, norm: float) -> int:
            due = step and step % every == 0 and norm < hopeful
            return 2 if due and problem.proves(solver.buildSolution().array) else 0

        solver.setTolerances(max_it=10**6)
        solver.setConvergenceTest(test)
    solver.solve(b, x)
    return x.array.copy()


spsolve = contender(lambda problem: sla.spsolve(problem.matrix().tocsc(), problem.g))
value_iteration = contender(_value_iteration)
bicgstab = contender(_bicgstab)
classical = contender(partial(_bicgstab, hierarchy="ruge_stuben_solver"), "pyamg")
air = contender(partial(_bicgstab, hierarchy="air_solver"), "pyamg")
petsc_ilu = contender(partial(_petsc, krylov="bcgs", preconditioner="ilu"), "petsc4py.PETSc")
petsc_hypre = contender(partial(_petsc, krylov="bcgs", preconditioner="hypre"), "petsc4py.PETSc")
petsc_hypre_gmres = contender(
    partial(_petsc, krylov="gmres", preconditioner="hypre"), "petsc4py.PETSc"
)
petsc_mumps = contender(partial(_petsc, krylov="preonly", preconditioner="lu"), "petsc4py.PETSc")

PEERS = {
    "PETSc hypre, BiCGSTAB": "linear_peers:petsc_hypre",
    "PETSc ILU, BiCGSTAB": "linear_peers:petsc_ilu",
    "value iteration with shift": "linear_peers:value_iteration",
    "PETSc hypre, GMRES": "linear_peers:petsc_hypre_gmres",
    "PETSc MUMPS": "linear_peers:petsc_mumps",
    "SciPy spsolve": "linear_peers:spsolve",
    "SciPy BiCGSTAB": "linear_peers:bicgstab",
    "PyAMG classical": "linear_peers:classical",
    "PyAMG AIR": "linear_peers:air",
}
