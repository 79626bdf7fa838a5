"""Products with a matrix whose links are scattered, at a cost for each link that stays level.

The links are sorted into square tiles. One pass goes down each column of tiles and reads the
vector, and another along each row of tiles and sums. Either way, scattered accesses stay within
one band of the vector, which fits the cache, and all else streams.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from sparsepe._core.arrays import (
    Floats,
    Indices,
    OutFloats,
    OutIndexTable,
    OutIndices,
    Sparse,
    csr_parts,
)
from sparsepe._core.compiling import Kernel, unsigned
from sparsepe._core.threads import spread

WIDEST = 15  # A band has at most 2 to this power rows.


class Tiles(NamedTuple):
    power: int
    bounds: OutIndexTable  # For each band of rows, where each tile begins and the last ends.
    cells: OutIndices  # A link's row within its tile, times 2**16, plus its column.
    weights: OutFloats
    terms: OutFloats


class Tiled:
    """``diag(factors) @ matrix``."""

    def __init__(self, matrix: Sparse, factors: Floats) -> None:
        n, links = len(factors), matrix.nnz
        power = min(max(n.bit_length() - 5, 6), WIDEST)
        self.bands, self.height = -(-n >> power), 1 << power
        bounds = np.zeros((self.bands, self.bands + 2), np.uint32)
        self.tiles = Tiles(power, bounds, np.empty(links, np.uint32), *np.empty((2, links)))
        spread(_sort, self.bands, *csr_parts(matrix), factors, self.tiles, weight=self.height)

    def advance(self, term: Floats, following: Floats, total: Floats) -> None:
        """Add a term to a total, and set the following term to the product with it."""
        spread(_read, self.bands, self.tiles, term, total, weight=self.height)
        spread(_sum, self.bands, self.tiles, following, weight=self.height)


@Kernel
def _sort(
    start: int, stop: int, indptr: Indices, indices: Indices, data: Floats, factors: Floats,
    tiles: Tiles,
) -> None:  # fmt: skip
    power, mask = tiles.power, (1 << tiles.power) - 1
    for band in range(start, stop):
        low, high, bounds = (
            band << power,
            min((band + 1) << power, len(factors)),
            tiles.bounds[band],
        )
        bounds[0] = bounds[1] = indptr[low]
        for k in range(indptr[low], indptr[high]):
            bounds[unsigned((indices[k] >> power) + 2)] += 1
        for tile in range(2, len(bounds)):
            bounds[tile] += bounds[tile - 1]
        for i in range(low, high):
            for k in range(indptr[unsigned(i)], indptr[unsigned(i + 1)]):
                tile = unsigned((indices[k] >> power) + 1)
                at = bounds[tile]
                tiles.cells[at] = (i & mask) << 16 | indices[k] & mask
                tiles.weights[at], bounds[tile] = factors[unsigned(i)] * data[k], at + 1


@Kernel
def _read(start: int, stop: int, tiles: Tiles, term: Floats, total: OutFloats) -> None:
    for tile in range(start, stop):
        low, high = tile << tiles.power, min((tile + 1) << tiles.power, len(term))
        for i in range(unsigned(low), unsigned(high)):
            total[i] += term[i]
        own = term[low:high]
        for band in range(len(tiles.bounds)):
            for k in range(tiles.bounds[band, tile], tiles.bounds[band, tile + 1]):
                tiles.terms[k] = tiles.weights[k] * own[unsigned(tiles.cells[k] & 0xFFFF)]


@Kernel
def _sum(start: int, stop: int, tiles: Tiles, out: OutFloats) -> None:
    for band in range(start, stop):
        own = out[band << tiles.power : (band + 1) << tiles.power]
        for i in range(len(own)):
            own[i] = 0.0
        for k in range(tiles.bounds[band, 0], tiles.bounds[band, -1]):
            own[unsigned(tiles.cells[k] >> 16)] += tiles.terms[k]
