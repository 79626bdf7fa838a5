"""``sparsepe evaluate`` on MPI ranks, of which only the first prints."""

from __future__ import annotations

import os
import sys
import time
import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from typer import Exit

from sparsepe import distributed
from sparsepe._core.errors import ConvergenceError
from sparsepe.cli import display
from sparsepe.cli.options import number_or_name
from sparsepe.distributed.chain import shared_out
from sparsepe.distributed.files import check_output
from sparsepe.distributed.ranks import Ranks
from sparsepe.io.formats.petsc import SUFFIXES

LAUNCHERS = "OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "PMIX_RANK"
BY_ROWS = {"model", "cost", "terminal", "discount", "normalize", "format", "encoding"}


def launched() -> bool:
    return any(name in os.environ for name in LAUNCHERS)


def evaluate(
    load: partial[Any], as_chain: Callable[[Any], Any], total: bool, options: dict[str, Any],
    output: Path | None, json: bool, explain: bool,
) -> None:  # fmt: skip
    ranks = Ranks()
    try:
        with ranks.together():
            if output:
                check_output(output)
        chain = _chain(ranks, load, as_chain, total)
        started = time.perf_counter()
        result = distributed.evaluate(chain, **options)
        seconds = time.perf_counter() - started
        if output:
            distributed.write(result, output)
    except (ValueError, OSError, ConvergenceError) as error:  # These are raised on every rank.
        if ranks.number == 0:
            print(display.failure(error), file=sys.stderr, flush=True)
        ranks.comm.Barrier()  # A launcher ends all ranks once one has failed.
        raise Exit(1) from None
    except Exception:  # The other ranks would wait for this one.
        traceback.print_exc()
        ranks.comm.Abort(1)
    if ranks.number == 0:
        criterion = "total cost" if chain.discount == 1 else "discounted cost"
        facts = {"states": chain.n_states, "ranks": ranks.count, "criterion": criterion}
        facts |= {"initial_state": 0} | display.proof(result, result.local_values[0], seconds, json)
        display.show(facts | display.explanation(result, explain), json)


def _chain(
    ranks: Ranks, load: partial[Any], as_chain: Callable[[Any], Any], total: bool
) -> distributed.Chain:
    given = load.keywords
    if given["format"] != "petsc" and Path(given["model"]).suffix not in SUFFIXES:
        with ranks.together():
            whole = as_chain(load())
        if ranks.number == 0 and ranks.count > 1:
            note = "sparsepe: every rank holds this model whole. A PETSc file is read in parts."
            print(note, file=sys.stderr)
        return shared_out(whole.replace(discount=1.0) if total else whole)
    costs, ends = given["cost"] or [None], given["terminal"]
    if len(costs) > 1 or any(given[name] for name in given.keys() - BY_ROWS):
        raise ValueError("MPI ranks take one --cost, --terminal, --discount and --normalize.")
    if ends:
        numbered = all(each.isdecimal() for each in ends)
        ends = [int(each) for each in ends] if numbered else ends[0] if len(ends) == 1 else ends
    return distributed.read(
        given["model"], cost=costs[0] and number_or_name(costs[0]), terminal=ends or None,
        discount=1.0 if total or given["discount"] is None else given["discount"],
        normalize=given["normalize"],
    )  # fmt: skip
