"""PETSc's binary matrices and vectors of doubles, whole or a range of rows at a time."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from sparsepe._core.arrays import Sparse
from sparsepe._core.errors import ModelError
from sparsepe.io.source import Source, check_declared
from sparsepe.models.rows import canonical

SUFFIXES = ".bin", ".petsc"
MATRIX, VECTOR = 1211216, 1211214
PIECE = 2**20  # Lengths of rows that are held at a time, to find where a later row begins.


class Binary:
    """``fetch`` takes the arguments of ``np.fromfile`` that follow the file."""

    def __init__(self, head: bytes, size: int, fetch: Callable[..., np.ndarray]) -> None:
        self.fetch, self.width = fetch, 8 if head[:4] == bytes(4) else 4
        self.integer = f">i{self.width}"
        kind, rows, columns, self.count = np.frombuffer(head.ljust(32), self.integer, 4).tolist()
        self.shape = (rows,) if kind == VECTOR else (rows, columns)
        if kind not in (MATRIX, VECTOR):
            raise ModelError("this is no PETSc matrix or vector.")
        if kind == VECTOR and size != 2 * self.width + 8 * rows:
            raise ModelError(f"its length does not fit a vector of {rows:,} doubles.")
        expected = self.width * (4 + rows + self.count) + 8 * self.count
        if kind == MATRIX and (min(rows, columns, self.count) < 0 or size != expected):
            raise ModelError(f"its length does not fit {rows:,} rows and {self.count:,} entries.")

    def rows(self, start: int, stop: int) -> Any:
        """Part of a vector, or of a matrix whose entries have not been checked."""
        if len(self.shape) == 1:
            return self._numbers(">f8", 2 * self.width, start, stop)
        total, head = self.shape[0], 4 * self.width
        first = sum(
            int(self._numbers(self.integer, head, at, min(at + PIECE, start)).sum())
            for at in range(0, start, PIECE)
        )
        lengths = self._numbers(self.integer, head, start, stop)
        last = first + int(lengths.sum())
        short = stop == total and last < self.count
        if lengths.min(initial=0) < 0 or first < 0 or last > self.count or short:
            raise ModelError("the lengths of the rows disagree with the number of entries.")
        indptr = np.zeros(len(lengths) + 1, lengths.dtype)
        np.cumsum(lengths, out=indptr[1:])
        indices = self._numbers(self.integer, head + self.width * total, first, last)
        if len(indices) and not 0 <= indices.min() <= indices.max() < self.shape[-1]:
            raise ModelError(f"an entry lies outside the {self.shape[-1]:,} columns.")
        values = self._numbers(">f8", head + self.width * (total + self.count), first, last)
        return sp.csr_array((values, indices, indptr), (stop - start, self.shape[-1]))

    def _numbers(self, kind: str, offset: int, start: int, stop: int) -> np.ndarray:
        stored = np.dtype(kind)
        part = self.fetch(stored, stop - start, "", offset + start * stored.itemsize)
        return part.astype(stored.newbyteorder("="))


def read(source: Source) -> Any:
    data = source.data()
    binary = Binary(data[:32], len(data), lambda kind, n, _, at: np.frombuffer(data, kind, n, at))
    if len(binary.shape) == 1:
        return binary.rows(0, binary.shape[0])
    check_declared(binary.shape[-1], binary.shape[0] + binary.count)
    return canonical(binary.rows(0, binary.shape[0]), "the matrix")


def write(P: Sparse, path: Path) -> None:
    with path.open("wb") as file:
        for integers in (np.array([MATRIX, *P.shape, P.nnz]), np.diff(P.indptr), P.indices):
            integers.astype(">i4").tofile(file)
        P.data.astype(">f8").tofile(file)
