"""Large files that a program wrote, with one blank between fields and as many on every line."""

from __future__ import annotations

import copy
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv

from sparsepe._core.arrays import Integers
from sparsepe._core.errors import ModelError
from sparsepe.io.lines import Lines, distinct


class Grid(Lines):
    """Far faster than ``Lines``, but its errors say nothing: ``Lines`` must repeat them."""

    def __init__(self, path: Path, skip: int) -> None:
        layout = csv.ReadOptions(skip_rows=skip, autogenerate_column_names=True)
        parsing = csv.ParseOptions(delimiter=" ", quote_char=False)
        try:
            self.table = csv.read_csv(path, layout, parsing, csv.ConvertOptions(null_values=[]))
        except pa.ArrowInvalid as error:
            raise ModelError("the lines are irregular.") from error
        self.count = np.broadcast_to(self.table.num_columns, len(self))

    def __len__(self) -> int:
        return int(self.table.num_rows)

    def __getitem__(self, which: Any) -> Grid:
        some = copy.copy(self)
        some.table = self.table[which] if isinstance(which, slice) else self.table.filter(which)
        some.count = self.count[: len(some)]
        return some

    def words(self, line: int) -> list[str]:
        return [str(column[line]) for column in self.table.columns]

    def error(self, line: int, problem: str) -> ModelError:
        return ModelError(problem)

    def rest(self, field: Any) -> tuple[Integers, list[str]]:
        if field >= self.table.num_columns:
            return np.zeros(len(self), int), [""]
        if field < self.table.num_columns - 1 or self.table[field].type != pa.string():
            raise ModelError("the rest of a line is not one word.")
        return distinct(self.table[field].combine_chunks())

    def _cast(self, field: Any, kind: Any) -> Any:
        if self.table[field].type not in (kind, pa.int64()):
            raise ModelError("a field is not a plain number.")
        return self.table[field].cast(kind, safe=False).to_numpy()
