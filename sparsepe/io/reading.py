"""From a file to a model."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from sparsepe._core.arrays import Mask
from sparsepe._core.errors import ModelError
from sparsepe.io.draft import Draft, Payment
from sparsepe.io.formats import drn, edges, explicit, matrices, native, petsc, umb
from sparsepe.io.source import Source, blaming, plain_name
from sparsepe.io.tables import reading as tables
from sparsepe.io.tables.cells import WORKBOOKS, of_file
from sparsepe.io.tables.long import Reading
from sparsepe.io.tables.names import ROLE_OF, folded, lookalikes
from sparsepe.models.chain import Chain
from sparsepe.models.mdp import MDP
from sparsepe.models.states import choices, is_keyed, numbers
from sparsepe.models.stopping import StoppingProblem

SUFFIXES = {
    "explicit": (".tra", ".pexp"),
    "drn": (".drn",),
    "umb": (".umb",),
    "mtx": (".mtx",),
    "npz": (".npz",),
    "npy": (".npy",),
    "petsc": petsc.SUFFIXES,
    "edges": (".edges", ".edgelist", ".el"),
    "table": (".csv", ".tsv", ".tab", ".txt", ".parquet", *WORKBOOKS),
}
FORMAT_OF = {suffix: name for name, suffixes in SUFFIXES.items() for suffix in suffixes}
MODELS = {
    "explicit": explicit.read,
    "drn": drn.read,
    "umb": umb.read,
    "npz": native.read,
    "edges": edges.read,
}
ARRAYS: dict[str, Callable[[Source], Any]] = {
    "mtx": matrices.matrix_market,
    "npz": matrices.scipy_matrix,
    "npy": matrices.numpy_array,
    "petsc": petsc.read,
}


def read_model(
    file: Any, *, cost: Any, terminal: Any, start: Any, format: str | None, transpose: bool,
    dead_ends: str | None, encoding: str, sheet: str | int | None, decimal: str | None,
    columns: Mapping[str, str] | None, **options: Any,
) -> Chain | MDP | StoppingProblem:  # fmt: skip
    """See ``sparsepe.read``."""
    if dead_ends not in (None, "loop", "restart"):
        raise ValueError(f'dead_ends must be "loop" or "restart", not {dead_ends!r}.')
    reading = Reading(decimal, columns, sheet)
    source = file if isinstance(file, pd.DataFrame) else Source(Path(file), encoding)
    with blaming(file if isinstance(source, Source) else "the table"):
        draft = _draft(source, format, reading)
        if transpose:
            _transpose(draft)
        given = {key: value for key, value in options.items() if value is not None}
        settings = {"discount": 1.0, "maximize": False, "normalize": False} | draft.defaults
        if terminal is not None:
            settings["terminal"] = _named_states(draft, terminal, "terminal")
        if start is not None:
            weights = is_keyed(start) or np.asarray(start).dtype.kind == "f"
            draft.start = start if weights else _named_states(draft, start, "start")
        ended = settings.get("terminal")
        ended = (
            np.zeros(draft.size, bool) if ended is None else draft.states.mask(ended, "terminal")
        )
        payment = draft.cost
        if cost is not None:
            costs = Costs(draft, ended, source, replace(reading, sheet=None), encoding)
            payment = costs.payment(cost)
            settings["cost_chosen"] = True
            settings["maximize"] = costs.called_reward or (
                settings["maximize"] and not costs.titled
            )
        elif payment is None:
            settings["cost_chosen"] = len(draft.costs) < 2
            payment = next(iter(draft.costs.values())) if len(draft.costs) == 1 else Payment()
        try:
            _mend_dead_ends(draft, ended, dead_ends)
            return _build(draft, payment, settings | given, "discount" in given)
        except ModelError as error:
            # The matrix's row would pass for a line of the file.
            message = re.sub(r" \(row \d+\)", "", str(error)) if draft.names else error
            hint = lookalikes(draft.names, "state") or lookalikes(draft.action_names, "action")
            raise ModelError(f"{message}{hint}") from None


def _draft(source: Source | pd.DataFrame, format: str | None, reading: Reading) -> Draft:
    if isinstance(source, Source):
        format = format or _format(source)
        if format not in SUFFIXES:
            raise ValueError(f"format must be one of {choices(format, SUFFIXES)}, not {format!r}.")
        if format in MODELS:
            return MODELS[format](source)
        if format in ARRAYS:
            draft = matrices.as_draft(ARRAYS[format](source))
            costs = source.path.with_name("g.bin")  # As madupite's examples name the pair.
            if source.path.name == "P.bin" and costs.exists():
                with blaming(costs):
                    draft.costs["g"] = tables.of_array(petsc.read(Source(costs)), draft)
            return draft
    return tables.from_sheets(source, reading, partial(tables.read_model, reading=reading))


def _format(source: Source) -> str:
    source.path.stat()  # A missing file is the likelier fault.
    if source.suffix not in FORMAT_OF:
        raise ModelError(
            f"the suffix {source.suffix!r} tells no format. Known ones are {' '.join(FORMAT_OF)}. "
            "Save the file as one of those, or pass format=."
        )
    if source.suffix == ".txt":
        # Two fields on the first line, which are not the titles of a table, make an edge.
        first = re.search(
            r"^[ \t]*([^\s#,;]+)[ \t]+([^\s,;]+)[ \t]*$|^[ \t]*[^\s#]", source.text(), re.MULTILINE
        )
        if first and first[1] and folded(first[1]) not in ROLE_OF:
            return "edges"
    return FORMAT_OF[source.suffix]


def _transpose(draft: Draft) -> None:
    if draft.state_of_row is not None:
        raise ModelError("transpose=True needs a chain, but this model has actions.")

    def turned(payment: Payment) -> Payment:
        return (
            payment if payment.by_entry is None else replace(payment, by_entry=payment.by_entry.T)
        )

    draft.P, draft.cost = draft.P.T.tocsr(), draft.cost and turned(draft.cost)
    draft.costs = {name: turned(payment) for name, payment in draft.costs.items()}


def _named_states(draft: Draft, where: Any, what: str) -> Mask:
    """Here a whole number is a state's name, as the file has it."""
    items = np.ravel(where) if isinstance(where, int | np.integer | np.ndarray | list) else None
    if draft.names is not None and items is not None and items.dtype.kind in "iu" and items.size:
        where = draft.states.positions(items.tolist(), what)
    return draft.states.mask(where, what)


def _mend_dead_ends(draft: Draft, ended: Mask, rule: str | None) -> None:
    stuck = draft.stuck()
    if draft.numbered and stuck.any():
        draft.labels["deadlock"] = stuck | draft.labels.get("deadlock", False)
    if draft.defaults.get("discount_rate") is not None or not (stuck & ~ended).any():
        return
    if rule is None and not draft.numbered:
        raise ModelError(
            f"no transition leaves {draft.states.describe_some(stuck & ~ended)}. If that is no "
            "slip "
            'of spelling, pass terminal=, or dead_ends="loop" or "restart".'
        )
    if rule == "restart" and draft.start is None:
        raise ModelError('dead_ends="restart" needs start=, to say where.')
    law = draft.states.law(draft.start, "start") if rule == "restart" else None
    draft.lead(stuck & ~ended, law)


def _build(draft: Draft, payment: Payment, settings: dict[str, Any], rediscounted: bool) -> Any:
    shared = {
        "terminal": settings.get("terminal"),
        "state_names": draft.names,
        "coordinates": draft.coordinates,
        "start": draft.start,
        "labels": draft.labels,
    }
    discrete = {key: settings[key] for key in ("discount", "normalize")}
    model: Chain | MDP
    if draft.state_of_row is not None:
        rows = {
            key: getattr(draft, key) for key in ("state_of_row", "action_of_row", "action_names")
        }
        model = MDP(draft.P, **rows, **shared, **discrete, maximize=settings["maximize"])
    elif (rate := settings.get("discount_rate")) is not None:
        model = Chain.from_rates(draft.P, discount_rate=rate, **shared)
        model = model.replace(discount=settings["discount"]) if rediscounted else model
    else:
        try:
            model = Chain(draft.P, **shared, **discrete)
        except ModelError as error:
            message = str(error).replace(
                "you may want the transpose", "you may want transpose=True"
            )
            if draft.numbered and "sum to" in message:
                message += "\nA CTMC with no header looks like this too, and cannot be read."
            raise ModelError(message) from None
    model._maximize = bool(settings["maximize"])
    model._states.added_end = bool(settings.get("added_end"))
    model._costs = {name: each.on(model) for name, each in draft.costs.items()}
    known = [model._costs[name] for name, each in draft.costs.items() if each is payment]
    model._cost = known[0] if known else payment.on(model)
    model._cost_chosen = bool(settings.get("cost_chosen", True))
    if draft.stop_cost is not None and isinstance(model, Chain):
        return StoppingProblem(model, draft.stop_cost, maximize=model._maximize)
    return model


@dataclass
class Costs:
    """Makes sense of ``cost=``."""

    draft: Draft
    ended: Mask
    main: Source | pd.DataFrame
    reading: Reading
    encoding: str
    titled: bool = False  # The cost came from a column of a table,
    called_reward: bool = False  # whose title may say which way is better.

    def payment(self, cost: Any) -> Payment:
        draft = self.draft
        if isinstance(cost, str | os.PathLike):
            return self._named(os.fspath(cost))
        if isinstance(cost, list | tuple) and any(isinstance(c, str | os.PathLike) for c in cost):
            return sum(map(self.payment, cost), Payment())
        if isinstance(cost, pd.DataFrame):
            return self._table(cost, self.reading)
        if is_keyed(cost) or np.ndim(cost) == 0:
            return Payment(draft.states.vector(cost, "cost", optional=self.ended))
        return tables.of_array(cost if sp.issparse(cost) else numbers(cost, "cost"), draft)

    def _named(self, name: str) -> Payment:
        draft, main = self.draft, self.main
        if name in draft.costs:
            if not (isinstance(main, Source) and FORMAT_OF.get(main.suffix) != "table"):
                self._note_title(name)
            return draft.costs[name]
        if name in draft.labels:
            return Payment(draft.states.labels[name] * 1.0)
        folders = [Path(), main.path.parent] if isinstance(main, Source) else [Path()]
        for path in (folder / name for folder in folders):
            if os.path.isfile(path):
                with blaming(path):
                    return self._file(Source(path, self.encoding))
        if isinstance(main, Source) and main.suffix in WORKBOOKS and name in of_file(main, None):
            return self._table(main, replace(self.reading, sheet=name))
        raise ModelError(
            f"there is no cost, label or file {name!r}. The costs are "
            f"{choices(name, draft.costs)}, and the labels are {choices(name, draft.labels)}."
        )

    def _file(self, source: Source) -> Payment:
        if source.suffix in explicit.REWARD_SUFFIXES:
            return explicit.read_rewards(self.draft, source.text(), plain_name(source.path).suffix)
        if reader := ARRAYS.get(FORMAT_OF.get(source.suffix, "")):
            array = reader(source)
            return tables.of_array(
                array if sp.issparse(array) else numbers(array, "cost"), self.draft
            )
        return self._table(source, self.reading)

    def _table(self, table: Source | pd.DataFrame, reading: Reading) -> Payment:
        parse = partial(tables.read_cost, reading=reading, draft=self.draft, ended=self.ended)
        payment, title = tables.from_sheets(table, reading, parse)
        self._note_title(title)
        return payment

    def _note_title(self, title: str) -> None:
        self.titled = True
        self.called_reward |= folded(title) in ("reward", "rewards")


def read_policy(file: Path, mdp: MDP) -> Chain:
    """The chain of a policy: action numbers in a .npy file, or a table of state and action."""
    source = Source(file)
    with blaming(file):
        if source.suffix == ".npy":
            return mdp.chain(matrices.numpy_array(source))
        parse = partial(tables.read_policy, reading=Reading(), mdp=mdp)
        return mdp.chain(**tables.from_sheets(source, Reading(), parse))
