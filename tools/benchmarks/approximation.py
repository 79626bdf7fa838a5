"""Suites for approximate control and for basis adaptation."""

import time
import timeit
import warnings
from argparse import Namespace

import numpy as np

import sparsepe as spe
from benchmarks.harness import selected
from benchmarks.workloads import warm_up
from sparsepe import gallery

LOOKING_AHEAD = {"horizon": spe.Horizon.geometric(0.9), "iterations": 40}
METHODS = {
    "policy_iteration": {},
    "lambda_policy_iteration": {"lam": 0.999, "iterations": 40},
    "modified_policy_iteration": {"gamma": 0.9, "iterations": 40},
    "asynchronous": LOOKING_AHEAD,
    "asynchronous_printed": LOOKING_AHEAD,
    "asynchronous_projected": LOOKING_AHEAD,
}


def control(options: Namespace) -> None:
    """Each method's mean loss on a queue, as a share of a short-sighted policy's."""
    mdp = gallery.queue_admission(options.states)
    optimum, features = spe.solve(mdp).values, spe.features.polynomial(mdp, 8)
    holding = mdp.coordinates @ [1.0, 2.0]
    gaps = [(spe.evaluate(mdp.chain(mdp.greedy(x))).values - optimum).mean() for x in (0, holding)]
    print(f"mean optimum {optimum.mean():,.0f}; {features.shape[1]} features")
    print("loss if greedy for this step's cost {:,.0f}, for the next's too {:,.0f}".format(*gaps))
    warnings.simplefilter("ignore")  # The reason for stopping is printed.
    for name, settings in selected(METHODS, options).items():
        started = time.perf_counter()
        found = spe.approximate_solve(mdp, features, algorithm=name, **settings)
        loss, seconds = (found.policy_values - optimum).mean(), time.perf_counter() - started
        print(
            f"{name:<27}loss {loss:,.1f}, closes {1 - loss / min(gaps):.2%}; "
            f"{found.reason} after {found.iterations}, {seconds:.0f} s",
            flush=True,
        )


def lattice(points: np.ndarray, *counts: int) -> tuple[np.ndarray, np.ndarray]:
    """Regular centres over some points, and their spacing along each axis."""
    low, high = points.min(axis=0), points.max(axis=0)
    spacing = (high - low) / (np.array(counts) - 1)
    return low + np.indices(counts).reshape(len(counts), -1).T * spacing, spacing


def gradient(options: Namespace) -> None:
    warm_up()
    chain = gallery.tandem_queue(options.states)
    centers, spacing = lattice(chain.coordinates, 5, 4)
    family = spe.RadialFeatures(chain, centers, spacing.mean())
    states = np.random.default_rng(0).choice(chain.n_states, 200)
    known = {"known": (states, spe.evaluate(chain).values[states])}

    def best(call):
        return min(timeit.repeat(call, number=1, repeat=options.repeats))

    unit = best(lambda: spe.project(chain, family))
    for name, objective in (("known values", known), ("Bellman error", {})):
        seconds = best(lambda o=objective: spe.differentiate(chain, family, **o).gradient)
        print(f"{name:<15}value and gradient take {seconds / unit:.2f} projections of {unit:.2f} s")


def adaptation(options: Namespace) -> None:
    """True root-mean-square errors of 20 radial features, at a hundredth of the states."""
    for build in (gallery.tandem_queue, gallery.american_option):
        problem = build(options.states // 100)
        chain = getattr(problem, "chain", problem)
        exact = (spe.evaluate if problem is chain else spe.solve)(problem).values
        points = chain.coordinates / np.ptp(chain.coordinates, axis=0)
        fit = spe.project if problem is chain else spe.approximate_solve

        def error(values, exact=exact):
            return np.sqrt(np.mean((values - exact) ** 2))

        grids = {}
        for counts in ((5, 4), (4, 5)):
            for width in np.geomspace(0.05, 3, 25):
                family = spe.RadialFeatures(points, lattice(points, *counts)[0], width)
                try:
                    with warnings.catch_warnings(action="error"):
                        grids[error(fit(problem, family).values)] = family
                except (spe.ModelError, spe.ConvergenceError, UserWarning):
                    continue
        base = min(grids)
        print(f"{build.__name__}: the best grid errs by {base:.4g}, at {grids[base].widths[0]:.2f}")
        states = np.random.default_rng(0).choice(len(exact), 200, replace=False)
        for name, known in (("200 known values", (states, exact[states])), ("Bellman error", None)):
            started = time.perf_counter()
            share = error(spe.adapt(problem, grids[base], known=known).values) / base
            print(
                f"  {name:<18}{share:.3f} of it, {time.perf_counter() - started:.0f} s", flush=True
            )
