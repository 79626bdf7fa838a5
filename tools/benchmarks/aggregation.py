"""Suites for aggregation."""

import time
from argparse import Namespace
from pathlib import Path

import numpy as np

import sparsepe as spe
from benchmarks.harness import Job, measure
from benchmarks.workloads import stored, warm_up
from sparsepe import gallery
from sparsepe.projection.geometric import Geometric


def communities(options: Namespace) -> None:
    chain = gallery.nearly_decomposable(options.states)
    warm_up()
    started = time.perf_counter()
    spe.evaluate(chain)
    unit, block = time.perf_counter() - started, chain.coordinates[:, 0].astype(int)
    for method in ("louvain", "label_propagation"):
        started = time.perf_counter()
        labels = spe.partitions.communities(chain, method)
        seconds = time.perf_counter() - started
        # A state is placed if its group and its block hold most of each other.
        pair = spe.features.group_numbers(np.column_stack([labels, block]))
        sizes = np.maximum(np.bincount(labels)[labels], np.bincount(block)[block])
        placed = np.mean(np.bincount(pair)[pair] > sizes / 2)
        print(f"{method}: {placed:.2%} with their block, in {seconds / unit:.1f} evaluations")


def designs(options: Namespace) -> None:
    """Sup-norm errors at a quarter of the states and 1,000 groups, for several horizons."""
    solves, apply = [0], Geometric.apply

    def counted(self: Geometric, X: np.ndarray, transposed: bool) -> np.ndarray:
        solves[0] += len(X) * (self.terms > 1)
        return apply(self, X, transposed)

    Geometric.apply = counted
    for build in (gallery.tandem_queue, gallery.grid_walk, gallery.machine_replacement):
        chain = build(options.states // 4)
        exact, sides = spe.evaluate(chain).values, round(1_000 ** (1 / chain.coordinates.shape[1]))
        groups = {
            "boxes": spe.partitions.boxes(chain, sides),
            "adaptive": spe.partitions.adaptive(chain, 1_000),
        }
        base = np.abs(spe.aggregate(chain, groups["boxes"]).values - exact).max()
        for name, labels in groups.items():
            for lam in (0, 0.9, 0.99):
                solves[0] = 0
                found = spe.aggregate(chain, labels, horizon=spe.Horizon.geometric(lam))
                share = np.abs(found.values - exact).max() / base
                print(
                    f"{build.__name__:<21}{name:<10}λ = {lam:<5}{share:7.3f} of boxes, {solves[0]} "
                    "solves",
                    flush=True,
                )


def large_study(folder: Path) -> Job:
    """Counts the model too."""
    states = len(np.load(folder / "vectors.npz")["cost"])

    def job() -> str:
        chain, sizes = gallery.tandem_queue(states), [10, 30, 100, 300, 1_000, 3_000]
        table = spe.study(chain, ["boxes", "grid", "levels", "adaptive"], groups=sizes)
        return f"{len(table)} designs, {(table['failure'] != '').sum()} failed"

    return job


def study(options: Namespace) -> None:
    with stored(gallery.tandem_queue(options.states)) as folder:
        print(
            measure(
                "aggregation:large_study",
                folder,
                Namespace(**vars(options) | {"repeats": 1, "seconds": 900}),
            )
        )
