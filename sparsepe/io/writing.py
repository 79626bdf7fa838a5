"""From a model or a result to a file."""

from __future__ import annotations

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sparsepe._core.arrays import row_of_entry
from sparsepe._core.errors import ModelError
from sparsepe.io.atomic import replacing
from sparsepe.io.formats import explicit, matrices, native, petsc, prism_writer
from sparsepe.io.source import COMPRESSORS, plain_name
from sparsepe.io.tables.names import guarded
from sparsepe.models.chain import Chain
from sparsepe.models.mdp import MDP
from sparsepe.models.stopping import StoppingProblem


def _write_frame(frame: pd.DataFrame, path: Path) -> None:
    frame = frame.rename(columns=guarded)
    for title, column in frame.items():
        if not pd.api.types.is_numeric_dtype(column):
            codes, names = pd.factorize(column, use_na_sentinel=False)
            frame[title] = np.array([guarded(name) for name in names], object)[codes]
    separator = "\t" if path.suffix.lower() == ".tsv" else ","
    frame.to_csv(path, sep=separator, index=False, encoding="utf-8")


def _write_long(model: Chain | MDP, path: Path) -> None:
    P, names = model.transitions, model._states.frame_index().to_numpy()
    row = row_of_entry(P)
    columns = {"from": names[model.state_of_row[row] if isinstance(model, MDP) else row]}
    if isinstance(model, MDP):
        columns["action"] = model._actions.named(model.action_of_row[row])
    columns |= {"to": names[P.indices], "probability": P.data}
    costs = model._all_costs()
    if model._cost_chosen and costs:  # A reader takes the column of this title for the cost.
        costs = {model._word: model._cost} | {
            k: c for k, c in costs.items() if c is not model._cost
        }
    for name, cost in costs.items():
        title = f"{name} (cost)" if name in columns else name
        columns[title] = cost.row_part[row] + (0.0 if cost.by_entry is None else cost.by_entry)
    _write_frame(pd.DataFrame(columns), path)


def _write_values(result: Any, path: Path) -> None:
    main = next(name for name in ("values", "gain", "probabilities") if hasattr(result, name))
    with path.open("wb") as file:
        np.save(file, getattr(result, main))


def _write_result(result: Any, path: Path) -> None:
    frame = result if isinstance(result, pd.DataFrame) else result.to_frame()
    _write_frame(frame.reset_index(drop=frame.index.names == [None]), path)


Writer = Callable[[Any, Path], None]
MODEL_WRITERS: dict[str, Writer] = {
    ".npz": native.write,
    ".tra": prism_writer.write,
    ".mtx": matrices.write_matrix_market,
    **dict.fromkeys(petsc.SUFFIXES, lambda model, path: petsc.write(matrices.bare(model), path)),
    ".csv": _write_long,
    ".tsv": _write_long,
}
RESULT_WRITERS: dict[str, Writer] = {
    ".csv": _write_result,
    ".tsv": _write_result,
    ".npy": _write_values,
}


def writer_for(path: Path, *, model: bool) -> Writer:
    """Raises for a suffix that cannot be written, so a caller can ask before long work."""
    writers, suffix = MODEL_WRITERS if model else RESULT_WRITERS, plain_name(path).suffix.lower()
    if suffix not in writers:
        what = "model" if model else "result"
        raise ValueError(f"cannot write a {what} to {path}: use one of {' '.join(writers)}.")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {path.parent}.")
    return writers[suffix]


def write_item(item: Any, path: Path) -> None:
    """See ``sparsepe.write``."""
    model = isinstance(item, Chain | MDP | StoppingProblem)
    if not (model or isinstance(item, pd.DataFrame) or hasattr(item, "to_frame")):
        raise TypeError(f"expected a model or a result, not {type(item).__name__}.")
    write = writer_for(path, model=model)
    special = isinstance(item, StoppingProblem) or getattr(item, "discount_rate", None) is not None
    if model and special and write is not native.write:
        raise ModelError("only .npz can hold a stopping problem, or a chain with rates.")
    with replacing(plain_name(path)) as temporary:
        write(item, temporary)
        if compress := COMPRESSORS.get(path.suffix.lower()):
            for plain in list(temporary.parent.iterdir()):
                with plain.open("rb") as source, compress(f"{plain}{path.suffix}", "wb") as target:
                    shutil.copyfileobj(source, target)
                plain.unlink()
        if write is prism_writer.write:
            fresh = {file.name for file in temporary.parent.iterdir()}
            if stale := [file.name for file in explicit.companions(path) if file.name not in fresh]:
                raise FileExistsError(
                    f"cannot write {path}: {', '.join(stale)} would be read as part of the model. "
                    "Delete them, or choose another name."
                )
