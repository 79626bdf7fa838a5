"""Suites for sampling and estimating."""

from argparse import Namespace
from itertools import count
from pathlib import Path

import numpy as np

import sparsepe as spe
from benchmarks.harness import Job, race
from benchmarks.linear_peers import Problem
from benchmarks.projection import LAM, features
from benchmarks.workloads import CHAINS, stored

BLOCKS, LENGTH = 100_000, 100
PLAN = spe.Sampling(length=LENGTH)


def _chain(folder: Path) -> spe.Chain:
    problem = Problem(folder)
    chain = spe.Chain(problem.P, problem.g, discount=problem.discount)
    spe.simulate(chain, PLAN, blocks=100)
    return chain


def sample(folder: Path) -> Job:
    chain, seeds = _chain(folder), count()
    return lambda: spe.simulate(chain, PLAN, blocks=BLOCKS, seed=next(seeds))


def quantecon(folder: Path) -> Job:
    """Both sides have built their tables of running sums, and have compiled."""
    from quantecon import MarkovChain

    chain = MarkovChain(Problem(folder).P)
    chain.simulate_indices(3, num_reps=2)
    return lambda: chain.simulate_indices(LENGTH + 1, num_reps=BLOCKS).shape


def _samples(folder: Path) -> tuple[spe.Chain, np.ndarray, spe.Trajectories]:
    chain = _chain(folder)
    table = np.load(folder / "vectors.npz")["features"]
    return chain, table, spe.simulate(chain, PLAN, blocks=BLOCKS, seed=0)


def lstd(folder: Path) -> Job:
    chain, table, paths = _samples(folder)
    return lambda: (
        f"{spe.LSTD(table, discount=chain.discount, lam=LAM).fit(paths).coefficients[0]:.6f}"
    )


def tuned_lstd(folder: Path) -> Job:
    """Vectorised over a batch of blocks that fits the cache. It finds no covariance."""
    chain, table, paths = _samples(folder)
    state = np.column_stack(
        [paths.state.reshape(BLOCKS, -1), paths.next_state[LENGTH - 1 :: LENGTH]]
    )

    cost = paths.cost.reshape(BLOCKS, -1)

    def job() -> str:
        beta, C, b = chain.discount, 0.0, 0.0
        for first in range(0, BLOCKS, 2_000):
            batch, paid = state[first : first + 2_000], cost[first : first + 2_000]
            steps = np.ascontiguousarray(batch.T)
            here = table.take(steps[0], axis=0)
            trace = np.zeros(here.shape)
            for t in range(LENGTH):
                there = table.take(steps[t + 1], axis=0)
                trace *= LAM * beta
                trace += here
                C, b = C + trace.T @ (here - beta * there), b + paid[:, t] @ trace
                here = there
        return f"{np.linalg.solve(C, b)[0]:.6f}"

    return job


def plain_lstd(folder: Path) -> Job:
    """Vectorised as it is usually written: on arrays of blocks, steps and features."""
    chain, table, paths = _samples(folder)
    state, following, cost = (
        a.reshape(50, -1, LENGTH) for a in (paths.state, paths.next_state, paths.cost)
    )

    def job() -> str:
        beta, C, b = chain.discount, 0.0, 0.0
        for i, j, paid in zip(state, following, cost, strict=True):
            trace = table[i]
            change = (trace - beta * table[j]).reshape(i.size, -1)
            for t in range(1, LENGTH):
                trace[:, t] += LAM * beta * trace[:, t - 1]
            trace = trace.reshape(i.size, -1)
            C, b = C + trace.T @ change, b + paid.ravel() @ trace
        return f"{np.linalg.solve(C, b)[0]:.6f}"

    return job


def against_peers(options: Namespace) -> None:
    for name in options.only or ("tandem", "garnet"):
        chain = CHAINS[name](options.states)
        with stored(chain, features=features(chain)) as folder:
            race(
                f"{name}, sampling",
                "simulation:sample",
                {"QuantEcon": "simulation:quantecon"},
                folder,
                options,
            )
            for peer in ("plain", "tuned"):
                peers = {f"{peer} NumPy": f"simulation:{peer}_lstd"}
                race(f"{name}, LSTD", "simulation:lstd", peers, folder, options)
