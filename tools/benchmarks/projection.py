"""Suites for the projected equation."""

from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import bicgstab

import sparsepe as spe
from benchmarks.harness import Job, conclude, measure, race
from benchmarks.linear_peers import Problem
from benchmarks.workloads import chains, stored, warm_up

LAM, RTOL, COLUMNS = 0.9, 1e-10, 20


def features(chain: spe.Chain) -> np.ndarray:
    """Waves along random directions of the coordinates, and a constant."""
    points = (
        chain.coordinates if chain.coordinates is not None else np.arange(chain.n_states)[:, None]
    )
    draw = np.random.default_rng(0)
    waves = draw.uniform(0, 10 * np.pi, (points.shape[1], COLUMNS)) * (np.arange(COLUMNS) > 0)
    if points.shape[1] == 1:
        waves = np.pi * np.arange(COLUMNS)[None]
    return np.cos(points / points.max(axis=0) @ waves)


def ours(call: Callable[..., object]) -> Callable[[Path], Job]:
    def prepare(folder: Path) -> Job:
        problem, table = Problem(folder), np.load(folder / "vectors.npz")["features"]
        chain = spe.Chain(problem.P, problem.g, discount=problem.discount)
        warm_up()
        return lambda: call(chain, table, horizon=spe.Horizon.geometric(LAM), rtol=RTOL) and ""

    return prepare


project, analyse = ours(spe.project), ours(spe.error_analysis)


def by_columns(folder: Path) -> Job:
    """Each column to the same residual in the sup-norm."""
    problem, table = Problem(folder), np.load(folder / "vectors.npz")["features"]

    def job() -> None:
        P, beta, n = problem.P, problem.discount, len(table)
        matrix, solved = sp.csr_array(sp.eye_array(n) - LAM * beta * P), []
        for b in [*(table - beta * (P @ table)).T, problem.g]:
            b, x = np.ascontiguousarray(b), np.zeros(n)
            target = RTOL * np.abs(b).max()
            while (worst := np.abs(left := b - matrix @ x).max()) > target:
                x += (
                    bicgstab(matrix, left / worst, rtol=0.5 * target / worst, maxiter=300)[0]
                    * worst
                )
            solved.append(x @ table)
        np.linalg.solve(np.transpose(solved[:-1]), solved[-1])

    return job


def against_scipy(options: Namespace) -> None:
    ratios, peers = [], {"BiCGSTAB by columns": "projection:by_columns"}
    for name, chain in chains(options):
        with stored(chain, features=features(chain)) as folder:
            ratios.append(race(name, "projection:project", peers, folder, options))
    conclude(ratios)


def analysis(options: Namespace) -> None:
    for name, chain in chains(options):
        with stored(chain, features=features(chain)) as folder:
            jobs = "projection:analyse", "projection:project", "evaluation:evaluate"
            own, fit, exact = (measure(job, folder, options) for job in jobs)
        share = own.seconds / (2 * fit.seconds + exact.seconds)
        print(f"{name:<10}{share:.2f} of two projections and an evaluation  ({own})", flush=True)
