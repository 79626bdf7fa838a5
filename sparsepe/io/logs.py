"""Logs of transitions, as tables."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sparsepe._core.errors import ModelError
from sparsepe.io.source import Source, blaming
from sparsepe.io.tables.amounts import amounts
from sparsepe.io.tables.cells import Cells, blank
from sparsepe.io.tables.long import TITLE_LINES, Reading
from sparsepe.io.tables.names import ROLES, folded, is_total, numbered
from sparsepe.io.tables.reading import from_sheets
from sparsepe.models.states import choices
from sparsepe.models.trajectories import Trajectories

WORDS = {
    "state": ROLES["from"] + " s obs observation",
    "next_state": ROLES["to"] + " nextobs nextobservation newstate snext",
    "cost": ROLES["cost"] + " r",
    "action": ROLES["action"] + " a",
    "episode": "episode episodeid run runid trajectory replication block",
    "terminated": "terminated terminal done",
    "truncated": "truncated",
    "time": "time timestamp clock",
    "duration": "duration holdingtime sojourn dt",
    "behavior_probability": "behaviorprobability behaviourprobability",
    "target_probability": "targetprobability",
    "ratio": "ratio",
}
FLAGS = dict.fromkeys(("true", "yes", "1", "1.0", "t", "y"), True)
FLAGS |= dict.fromkeys(("false", "no", "0", "0.0", "f", "n", ""), False)


def read_table(
    file: Any, columns: Mapping[str, Any] | None, reading: Reading, encoding: str
) -> Trajectories:
    """See ``sparsepe.read_log``."""
    if wrong := set(columns or ()) - set(WORDS):
        raise ValueError(f"the keys of columns are {list(WORDS)}, not {wrong.pop()!r}.")
    source = file if isinstance(file, pd.DataFrame) else Source(Path(file), encoding)
    with blaming(file if isinstance(source, Source) else "the log"):
        return from_sheets(source, reading, partial(_parse, named=columns or {}, reading=reading))


def _roles(header: list[Any], named: Mapping[str, Any]) -> dict[str, list[int]] | None:
    titles, found = [folded(title) for title in header], {}
    for role, given in named.items():
        wanted = [
            folded(title) for title in (given if isinstance(given, list | tuple) else [given])
        ]
        if not set(wanted) <= set(titles):
            return None
        found[role] = [titles.index(title) for title in wanted]
    free = [k for k in range(len(titles)) if not any(k in taken for taken in found.values())]
    # Columns x and y beside next_x and next_y make one state.
    pairs = [
        (k, m)
        for k in free
        for m in free
        if titles[k] and titles[m] in (f"next{titles[k]}", f"{titles[k]}next")
    ]
    if pairs and not found.keys() & {"state", "next_state"}:
        found["state"], found["next_state"] = map(list, zip(*pairs, strict=True))
        free = [k for k in free if k not in np.ravel(pairs)]
    for role, words in WORDS.items():
        places = [k for k in free if titles[k] in words.split()]
        if len(places) > 1:  # A whole word outranks a letter, and "terminated" outranks "done".
            places = [k for k in places if len(titles[k]) > 1 and titles[k] != "done"] or places
        if places and role not in found:
            if len(places) > 1:
                raise ModelError(
                    f"{choices('', [header[k] for k in places])} could each be {role!r}. Say which "
                    "with columns=."
                )
            found[role] = places
    return found if "state" in found else None


def _parse(cells: Cells, named: Mapping[str, Any], reading: Reading) -> Trajectories:
    top = cells.body.head(TITLE_LINES).to_numpy(object).tolist()
    headers = [(0, cells.header)] if cells.header else [*enumerate(top, 1)]
    below, header, roles = next(
        ((k, h, r) for k, h in headers if (r := _roles(h, named))), (0, [], {})
    )
    if not roles:
        wanted = choices("", named.values()) if named else "state, and perhaps next_state and cost"
        raise ModelError(
            f"expected the columns {wanted}, but found "
            f"{choices('', headers[0][1] if headers else [])}. "
            'Name others as in columns={"state": "stock"}.'
        )
    body = cells.body.iloc[below:]
    first, empty = body[roles["state"][0]], blank(body)
    stray = empty.all(axis=1) | (
        first.isin([header[roles["state"][0]]]).to_numpy(bool)
        & body[0].isin(header[:1]).to_numpy(bool)
    )
    if len(body) and len(roles) > 1 and (empty[-1, 1:].all() or is_total(body.iat[-1, 0])):
        stray[-1] |= "next_state" in roles or 0 not in roles["state"]  # A note, or totals.
    if (body := body[~stray]).empty:
        raise ModelError("the log has no transitions.")
    log = _Log(body, header, roles, reading.decimal, cells.commas_likely)
    rewards = "cost" in roles and folded(header[roles["cost"][0]]).startswith("r")
    return log.trajectories()._with(_rewards=rewards if "cost" in roles else None)


class _Log:
    def __init__(
        self, body: pd.DataFrame, header: list[Any], roles: dict[str, list[int]], *options: Any
    ) -> None:
        self.body, self.header, self.roles, self.options = body, header, roles, options
        if len(roles.get("next_state", roles["state"])) != len(roles["state"]):
            raise ModelError("state and next_state must span as many columns.")

    def filled(self, k: int, rows: Any = slice(None)) -> pd.Series:
        column = self.body[k].iloc[rows]
        if (empty := blank(column)).any():
            raise ModelError(
                f"line {column.index[empty][0]}: the cell under {self.header[k]!r} is blank."
            )
        return column

    def names(self, *columns: pd.Series) -> list[Any]:
        names, codes = numbered(*columns)
        return [np.fromiter(names, object)[each] for each in codes]

    def flags(self, role: str) -> Any:
        if role not in self.roles:
            return np.zeros(len(self.body), bool)
        texts = self.body[self.roles[role][0]].astype("string").fillna("").str.casefold()
        if not (known := texts.isin(list(FLAGS))).all():
            raise ModelError(
                f"line {texts.index[~known][0]}: {texts[~known].iloc[0]!r} is neither true nor "
                "false."
            )
        return texts.isin([word for word, flag in FLAGS.items() if flag]).to_numpy(bool)

    def numbers(self, role: str, rows: Any) -> Any:
        if role not in self.roles:
            return None
        column = (
            self.body[self.roles[role][0]].iloc[rows]
            if role == "cost"
            else self.filled(self.roles[role][0], rows)
        )
        if column.dtype.kind in "mM":
            raise ModelError("times must be numbers, in the unit of the model's rates.")
        return amounts(column.to_frame(), *self.options)[:, 0]

    def trajectories(self) -> Trajectories:
        roles, rows = self.roles, np.arange(len(self.body))
        cut, ended = self.flags("truncated"), self.flags("terminated")
        episode = pd.factorize(self.filled(roles["episode"][0]))[0] if "episode" in roles else None
        if "terminated" in roles and folded(self.header[roles["terminated"][0]]) == "done":
            ended = ended & ~cut
        if "next_state" in roles:
            pairs = zip(roles["state"], roles["next_state"], strict=True)
            both = [self.names(self.filled(k), self.filled(m)) for k, m in pairs]
            time = self.numbers("time", rows)
        else:
            # Each line is a visit, whose cost and action belong to the step out of it.
            episode = np.cumsum(ended | cut) - (ended | cut) if episode is None else episode
            order = np.argsort(episode, kind="stable")
            inner = np.diff(episode[order]) == 0
            rows, after = order[:-1][inner], order[1:][inner]
            if not len(rows):
                raise ModelError("no episode has two lines, and there is no column next_state.")
            visits = [self.names(self.filled(k))[0] for k in roles["state"]]
            both, ended = [[each[rows], each[after]] for each in visits], ended[after]
            time = (
                self.numbers("time", after) - self.numbers("time", rows)
                if "time" in roles
                else None
            )
        state, following = (np.column_stack([each[side] for each in both]) for side in range(2))
        chances = {
            f"{who}_probability": self.numbers(f"{who}_probability", rows)
            for who in ("behavior", "target")
        }
        action = (
            self.names(self.filled(roles["action"][0], rows))[0].tolist()
            if "action" in roles
            else None
        )
        try:
            paths = Trajectories.from_transitions(
                state, following, self.numbers("cost", rows), terminated=ended,
                action=action, episode=None if episode is None else episode[rows],
                time=self.numbers("duration", rows) if "duration" in roles else time, **chances,
            )  # fmt: skip
        except ModelError as error:
            lines = self.body.index[rows]
            message = re.sub(
                r"^at transition ([\d,]+),",
                lambda m: f"line {lines[int(m[1].replace(',', ''))]}:",
                str(error),
            )
            raise ModelError(message) from None
        if (ratio := self.numbers("ratio", rows)) is not None:
            order = rows if episode is None else np.argsort(episode[rows], kind="stable")
            paths = paths._with(ratio=ratio[order])
        return paths._named()
