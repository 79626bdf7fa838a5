"""Formats that hold one bare matrix or vector: Matrix Market, NumPy and SciPy."""

from __future__ import annotations

import io
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from sparsepe._core.arrays import Sparse
from sparsepe._core.errors import ModelError
from sparsepe.io.draft import Draft
from sparsepe.io.lines import Lines
from sparsepe.io.source import Source, blaming, check_declared
from sparsepe.models.chain import Chain
from sparsepe.models.mdp import MDP
from sparsepe.models.rows import canonical


def as_draft(matrix: Any) -> Draft:
    """A square matrix is a chain. With A times as many rows, row sA + a is action a in state s."""
    P = canonical(matrix, "the matrix")
    actions, rest = divmod(P.shape[0], P.shape[1])
    if rest or not actions:
        raise ModelError(
            f"the matrix has shape {P.shape}, which is no whole number of rows a state."
        )
    return Draft(P, None if actions == 1 else np.arange(P.shape[0]) // actions)


def matrix_market(source: Source) -> Any:
    """SciPy's reader takes 0,5 for 0 and 1/3 for 1, so this does its own parsing."""
    text = source.text().lstrip()
    banner = text[:200].partition("\n")[0].lower().split()
    if len(banner) != 5 or banner[:2] != ["%%matrixmarket", "matrix"]:
        raise ModelError("line 1: expected '%%MatrixMarket matrix coordinate real general'.")
    layout, field, symmetry = banner[2:]
    dense, lines = layout == "array", Lines(text, comment="%")
    if field == "complex" or symmetry not in ("general", *["symmetric"] * (not dense)):
        raise ModelError(f"line 1: a matrix that is {layout} {field} {symmetry} cannot be read.")
    if not len(lines):
        raise ModelError("the line of sizes is missing.")
    head, lines = lines[:1], lines[1:]
    head.require_fields(3 - dense, 3 - dense, "the numbers of rows, columns and entries")
    rows, columns, *count = (int(head.integers(k, "a size")[0]) for k in range(3 - dense))
    check_declared(max(rows, columns), len(lines))
    agrees = (rows * columns if dense else count[0]) == len(lines)
    head.require(
        np.array([agrees]), f"the sizes disagree with the {len(lines):,} entries that follow"
    )
    width = 1 if dense else 3 - (field == "pattern")
    lines.require_fields(width, width, f"{width} fields")
    values = np.ones(len(lines)) if width == 2 else lines.reals(width - 1, "the entry")
    if dense:
        return values.reshape(columns, rows).T
    row = lines.integers(0, "the row", rows + 1, 1) - 1
    column = lines.integers(1, "the column", columns + 1, 1) - 1
    matrix = sp.csr_array((values, (row, column)), shape=(rows, columns))
    if symmetry == "general":
        return matrix
    head.require(np.array([rows == columns]), "a symmetric matrix must be square")
    return matrix + sp.triu(matrix.T, 1) + sp.tril(matrix.T, -1)


def bare(model: Chain | MDP) -> Sparse:
    """The matrix that ``as_draft`` turns back into the model."""
    P = model.transitions
    if not isinstance(model, MDP):
        return P
    if P.shape[0] != model.n_states * model._actions.count:
        raise ModelError("a bare matrix needs every action in every state. Write .npz or .tra.")
    return P[model._actions.order]


def write_matrix_market(model: Chain | MDP, path: Path) -> None:
    from scipy.io import mmwrite

    with path.open("wb") as file:
        mmwrite(file, bare(model).tocoo(copy=True), symmetry="general")


def numpy_array(source: Source) -> Any:
    with blaming(source.path, Exception):
        return np.lib.format.read_array(io.BytesIO(source.data()), allow_pickle=False)


def scipy_matrix(source: Source) -> Any:
    data = source.zipped()
    with blaming(source.path, Exception):
        with np.load(data, allow_pickle=False) as archive:
            if "format" not in archive:
                raise ModelError(f"it holds the arrays {archive.files}, not a saved sparse matrix.")
            check_declared(int(archive["shape"].max()), archive["data"].size)
        data.seek(0)
        return canonical(sp.load_npz(data), "the matrix")
