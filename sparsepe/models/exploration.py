"""Build a model by following a user's function from its start states."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Hashable, Iterable, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from sparsepe._core.errors import ModelError
from sparsepe._core.progress import progress, report
from sparsepe.models.entries import from_entries
from sparsepe.models.limits import check_size

MOST_STATES = 10_000_000
CHECK_EVERY = 2**16  # Transitions between checks that the model still fits in memory.

Outcomes = Iterable[tuple[Any, ...]]


class Exploration:
    """A breadth-first search that numbers states as it meets them. Each action gives a row."""

    def __init__(
        self, actions: Callable[[Any], Mapping[Hashable, Outcomes]], start: Any, max_states: int
    ) -> None:
        if not isinstance(start, Mapping):
            start = dict.fromkeys(start if isinstance(start, list | set | range) else [start], 1.0)
            start = {state: 1 / len(start) for state in start}
        if not start:
            raise ModelError("start holds no state.")
        self.max_states, self.names = max_states, list(start)
        self.numbers = {state: i for i, state in enumerate(start)}
        self.actions: dict[Hashable, int] = {}
        self.state_of_row, self.action_of_row, self.ends = array("q"), array("q"), array("q")
        self.entries = array("i"), array("i"), array("d"), array("d")
        with progress("Exploring"):
            for i, state in enumerate(self.names):  # The list grows meanwhile.
                before, offered = len(self.entries[0]), actions(state)
                if not isinstance(offered, Mapping):
                    raise ModelError(
                        f"at state {state!r}, expected a dict from actions to outcomes."
                    )
                for action, outcomes in offered.items():
                    self._add_row(i, action, outcomes)
                if len(self.entries[0]) == before:
                    self.ends.append(i)
                if i % 1000 == 0:
                    report(f"{i:,} of {len(self.names):,} states found so far", i / len(self.names))
        self.options = {
            "state_names": self.names,
            "start": start,
            "terminal": np.array(self.ends) if self.ends else None,
            "coordinates": _coordinates(self.names),
        }

    def matrices(self) -> tuple[Any, ...]:
        """The weights and the costs, by row and next state."""
        rows, columns, weights, costs = self.entries
        return from_entries(
            rows, columns, weights, (len(self.state_of_row), len(self.names)), costs
        )

    def numbered_actions(self) -> dict[str, Any]:
        """Actions that are whole numbers keep them, so that a policy reads as its user expects."""
        names, numbers = list(self.actions), np.array(self.action_of_row)
        if all(isinstance(name, Integral) and 0 <= int(name) < 2**31 for name in names):
            return {"action_of_row": np.array(names, int)[numbers]}
        return {"action_of_row": numbers, "action_names": names}

    def _add_row(self, state: int, action: Hashable, outcomes: Outcomes) -> None:
        row, (rows, columns, weights, costs) = len(self.state_of_row), self.entries
        self.state_of_row.append(state)
        self.action_of_row.append(self.actions.setdefault(action, len(self.actions)))
        for outcome in outcomes.items() if isinstance(outcomes, Mapping) else outcomes:
            try:
                following, weight, cost = outcome if len(outcome) == 3 else (*outcome, 0.0)
                if weight == 0:
                    continue
                number = self.numbers.setdefault(following, len(self.names))
                weights.append(weight)
                costs.append(cost)
            except (TypeError, ValueError) as error:
                raise ModelError(
                    f"state {self.names[state]!r} has the outcome {outcome!r}. Expected (next "
                    "state, probability) or (next state, probability, cost), with a hashable state."
                ) from error
            rows.append(row)
            columns.append(number)
            if number == len(self.names):
                self.names.append(following)
                if number >= self.max_states:
                    raise ModelError(
                        f"found more than max_states={self.max_states:,} states, the last being "
                        f"{following!r}. Bound the model, or raise max_states."
                    )
            if len(rows) % CHECK_EVERY == 0:
                # A named state takes several times the memory of a bare row.
                check_size(row + 4 * len(self.names), len(rows))


def _coordinates(names: list[Any]) -> Any:
    """States that are numbers, or equally long tuples of numbers, are their own coordinates."""
    points = [name if isinstance(name, tuple) else (name,) for name in names]
    kinds = {type(part) for point in points for part in point}
    if len(set(map(len, points))) > 1 or not kinds or not all(issubclass(k, Real) for k in kinds):
        return None
    coordinates = np.array(points, float)
    return coordinates if np.isfinite(coordinates).all() else None
