"""Write PRISM's explicit files."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sparsepe._core.arrays import row_of_entry
from sparsepe.models.chain import Chain
from sparsepe.models.mdp import MDP


def write(model: Chain | MDP, path: Path) -> None:
    """The .tra file, and beside it labels, whole-number coordinates and a pair of files a cost."""
    n, P = model.n_states, model.transitions
    order = model._actions.order if isinstance(model, MDP) else np.arange(n)
    state = model.state_of_row if isinstance(model, MDP) else order
    rank, row = np.argsort(order), row_of_entry(P)
    entries = np.argsort(rank[row], kind="stable")
    row = row[entries]
    keys, counts, names = [state[row], P.indices[entries]], [n], []
    if isinstance(model, MDP):
        keys.insert(1, rank[row] - model._actions.starts[state[row]])
        counts.append(P.shape[0])
        if model.action_names and all(str(name).isidentifier() for name in model.action_names):
            names.append(np.array(model.action_names, object)[model.action_of_row[row]])
    header = f"# Transitions ({'MDP' if isinstance(model, MDP) else 'DTMC'})"
    _table(path, [header, _joined(*counts, P.nnz)], *keys, P.data[entries], *names)
    _labels(model, path.with_suffix(".lab"))
    points = model.coordinates
    if points is not None and (points == np.round(points)).all() and np.abs(points).max() < 2**31:
        variables = ",".join(f"x{k}" for k in range(points.shape[1]))
        pattern = f"%d:({','.join(['%d'] * points.shape[1])})"
        lines = np.column_stack([np.arange(n), points])
        np.savetxt(
            path.with_suffix(".sta"), lines, pattern, header=f"# States\n({variables})", comments=""
        )
    costs = model._all_costs()
    for number, (name, cost) in enumerate(costs.items(), 1):
        stem = path.stem + (str(number) if len(costs) > 1 else "")
        title = f'# Reward structure "{_quotable(name)}"'
        # PRISM has no reward that differs between the transitions of one choice.
        by_state, by_entry = cost.row_part, cost.by_entry
        if isinstance(model, MDP):
            by_state, by_entry = np.zeros(n), np.repeat(cost.mean, np.diff(P.indptr))
        paying = np.flatnonzero(by_state)
        head = [title, "# State rewards", _joined(n, len(paying))]
        _table(path.with_name(f"{stem}.srew"), head, paying, by_state[paying])
        amounts = np.zeros(P.nnz) if by_entry is None else by_entry[entries]
        paying = np.flatnonzero(amounts)
        head = [title, "# Transition rewards", _joined(*counts, len(paying))]
        _table(path.with_name(f"{stem}.trew"), head, *(part[paying] for part in (*keys, amounts)))


def _labels(model: Chain | MDP, path: Path) -> None:
    nowhere = np.zeros(model.n_states, bool)
    labels = {"init": nowhere, "deadlock": nowhere, **model.labels}
    labels["init"] = (
        np.isin(np.arange(model.n_states), 0) if model.start is None else model.start > 0
    )
    if model.terminal is not None:
        labels["terminal"] = model.terminal
    table = np.column_stack(list(labels.values()))
    states = np.flatnonzero(table.any(axis=1))
    sets, codes = np.unique(table[states], axis=0, return_inverse=True)
    texts = np.array([_joined(*np.flatnonzero(held)) for held in sets])[codes.ravel()]
    declared = _joined(*(f'{k}="{_quotable(name)}"' for k, name in enumerate(labels)))
    lines = np.strings.add(np.strings.add(states.astype(str), ": "), texts)
    path.write_text("\n".join(["# Labels", declared, *lines.tolist(), ""]), "utf-8")


def _quotable(name: object) -> str:
    return re.sub(r'["\r\n]', "_", str(name))


def _joined(*items: object) -> str:
    return " ".join(map(str, items))


def _table(path: Path, head: list[str], *columns: Any) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write("\n".join([*head, ""]))
        frame = pd.DataFrame(dict(enumerate(columns)))
        frame.to_csv(file, sep=" ", header=False, index=False, lineterminator="\n")
