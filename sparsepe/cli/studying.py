"""The command that compares ways to aggregate."""

from __future__ import annotations

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import sparsepe as spe
from sparsepe.aggregation.studies import SIZED, UNSIZED, design_partition
from sparsepe.cli.options import takes_model
from sparsepe.io.atomic import replacing

Designs = Annotated[list[str] | None, Option(help=f"Any of {', '.join(SIZED | UNSIZED)}.")]
Sizes = Annotated[list[int] | None, Option(help="A number of groups. May be repeated.")]
Horizons = Annotated[list[float] | None, Option(help="A λ for the horizon. May be repeated.")]
Names = Annotated[list[str] | None, Option(help="A cost or label, whose long-run mean to compare.")]


@takes_model
def study(
    model: Any, design: Designs = None, groups: Sizes = None, lam: Horizons = None,
    statistic: Names = None,
    stationary: Annotated[bool, Option("--stationary", help="Weight by the long run.")] = False,
    output: Annotated[Path, Option("--output", "-o", help="The folder to write.")] = Path("study"),
) -> None:  # fmt: skip
    """Compare ways to group the states, and write a table and figures."""
    if isinstance(model, spe.StoppingProblem):
        raise ValueError("study takes a chain or an MDP.")
    designs = design or ["boxes"] * (model.coordinates is not None) + ["adaptive"]
    sizes = groups or [size for size in (10, 100, 1_000) if size < model.n_states] or [2]
    statistics = {
        name: model.labels[name] * 1.0 if name in model.labels else model.replace(cost=name).cost
        for name in statistic or []
    }
    weights = "stationary" if stationary else None
    output.mkdir(parents=True, exist_ok=True)
    table = spe.study(
        model, designs, groups=sizes, horizons=lam or [0], weights=weights, statistics=statistics
    )
    spe.write(table, output / "study.csv")
    print(table.to_string(index=False, float_format="{:.3g}".format))
    if (solved := table[table["failure"] == ""]).empty:
        raise ValueError("every design failed.")
    if not find_spec("matplotlib"):
        print(f"Wrote study.csv in {output}. For figures, install sparsepe[plot].")
        return
    best = solved.loc[solved["sup_error"].idxmin()]
    partition = design_partition(
        model, best["design"], int(best["size"]) if best["design"] in SIZED else None
    )
    horizon = spe.Horizon.geometric(
        (lam or [0])[table["horizon"].unique().tolist().index(best["horizon"])]
    )
    found = spe.aggregate(model, partition, horizon=horizon, weights=weights, empty="even")
    with replacing(output / "errors.png") as path:
        spe.plots.study(table).savefig(path)
        spe.plots.partition(model, found).savefig(path.with_name("partition.png"))
    shown = f"{best['design']} with {best['groups']:,} groups, horizon {best['horizon']}"
    print(f"Wrote study.csv, errors.png and partition.png in {output}. The last shows {shown}.")
