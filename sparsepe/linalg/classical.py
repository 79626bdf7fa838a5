"""PyAMG's hierarchies, for matrices on which aggregation is slow."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
import scipy.sparse as sp

from sparsepe._core.arrays import Floats
from sparsepe.linalg.matrix import Matrix
from sparsepe.linalg.method import Unsuited

COARSEST = 300
LARGEST_COARSE_SOLVE = 20_000  # Coarsening can stall, and its last level is then only smoothed.


class Hierarchy:
    """Classical or approximate-ideal-restriction (AIR) multigrid, built for each side as needed."""

    def __init__(self, matrix: Matrix, *, air: bool) -> None:
        self.matrix, self.air = matrix, air
        self.cycles: dict[bool, Any] = {}

    def cycle(self, b: Floats, transposed: bool) -> Floats:
        try:
            with warnings.catch_warnings(action="ignore"):
                if transposed not in self.cycles:
                    self.cycles[transposed] = self._build(transposed)
                return np.asarray(self.cycles[transposed] @ b)
        except (RuntimeError, ValueError) as error:
            raise Unsuited(f"PyAMG stopped ({error})") from error

    def _build(self, transposed: bool) -> Any:
        import pyamg

        assembled = self.matrix.assembled()
        build = pyamg.air_solver if self.air else pyamg.ruge_stuben_solver
        # PyAMG's default coarse solve is dense, at whatever size coarsening stopped.
        levels = build(
            sp.csr_array(assembled.T) if transposed else assembled,
            max_coarse=COARSEST,
            coarse_solver="splu",
        )
        if levels.levels[-1].A.shape[0] > LARGEST_COARSE_SOLVE:
            levels.coarse_solver = pyamg.coarse_grid_solver("gauss_seidel")
        return levels.aspreconditioner()
