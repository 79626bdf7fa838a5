"""Edge lists: a source, a target and perhaps a weight on each line."""

from __future__ import annotations

import numpy as np
import pandas as pd

from sparsepe._core.errors import ModelError
from sparsepe.io.draft import Draft
from sparsepe.io.lines import Lines
from sparsepe.io.source import Source
from sparsepe.io.tables.names import numbered
from sparsepe.models.entries import from_entries


def read(source: Source) -> Draft:
    """Without weights, a node's edges are equally likely."""
    lines = Lines(source.text())
    if not len(lines):
        raise ModelError("there are no edges.")
    width = min(max(int(lines.count[0]), 2), 3)
    lines.require_fields(
        width, width, "'source target'" if width == 2 else "'source target weight'"
    )
    names, (rows, columns) = numbered(
        *(pd.Series(lines.column(k), dtype="string") for k in range(2))
    )
    weights = lines.probabilities(2) if width == 3 else np.ones(len(lines))
    P = from_entries(rows, columns, weights, (len(names), len(names)))[0]
    return Draft(P, names=names, defaults={"normalize": width == 2})
