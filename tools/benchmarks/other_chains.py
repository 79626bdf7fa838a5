"""Chains of six more kinds, from operations research, control and economics."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse import csgraph

import sparsepe as spe
from sparsepe.gallery.building import box, from_table, neighbours


def inventory(states: int) -> spe.Chain:
    """Two products with random demand. When either runs low, both are restocked."""
    side, stock = box(states, 2)
    low = stock.min(axis=1) < side // 20
    left = np.where(low[:, None], side - 1, stock)[:, None] - np.indices((3, 3)).reshape(2, -1).T
    P = from_table(left.clip(0) @ [side, 1], np.outer([3, 5, 2], [5, 3, 2]).ravel())
    return spe.Chain(P, 0.01 * stock.sum(axis=1) + 500 * low, discount=0.9999)


def pendulum(states: int) -> spe.Chain:
    """A lightly damped pendulum, whose next angle and speed are spread over four grid points."""
    side, cells = box(states, 2)
    angle, speed = 2 * np.pi * (cells[:, 0] / side - 0.5), 6 * cells[:, 1] / (side - 1) - 3
    faster = speed - 0.02 * (np.sin(angle) + 0.05 * speed)
    x = cells[:, 0] + 0.02 * faster * side / (2 * np.pi)
    y = ((faster + 3) / 6 * (side - 1)).clip(0, side - 1 - 1e-9)
    dx, dy = np.indices((2, 2)).reshape(2, -1)
    table = (np.floor(x)[:, None] + dx) % side * side + np.floor(y)[:, None] + dy
    odds = np.abs(1 - dx - x[:, None] % 1) * np.abs(1 - dy - y[:, None] % 1)
    return spe.Chain(from_table(table.astype(int), odds), angle**2 + speed**2, discount=0.999)


def maze(states: int) -> spe.Chain:
    """A blind walk in a maze: a random spanning tree of a square, with a few more openings."""
    (side, cells), draw = box(states, 2), np.random.default_rng(8)
    table = neighbours(side, cells, [(1, 0), (0, 1), (-1, 0), (0, -1)])
    walls = from_table(table[:, :2], np.ones(2))
    walls.indices, walls.indptr = walls.indices.astype(np.int32), walls.indptr.astype(np.int32)
    walls.data = 1 + draw.random(walls.nnz)
    doors = csgraph.minimum_spanning_tree(walls) + walls * (walls > 1.98)
    here = np.arange(len(cells))[:, None].repeat(4, axis=1)
    passable = sp.csr_array(doors + doors.T)[here.ravel(), table.ravel()].reshape(-1, 4) > 0
    P = from_table(np.where(passable, table, here), np.ones(4))
    return spe.Chain(P, cells.sum(axis=1) / side + draw.random(len(cells)), discount=0.9999)


def periodic_buffer(states: int) -> spe.Chain:
    """A buffer whose load follows the 96 quarter hours of a day."""
    size = states // 96
    phase, level = np.divmod(np.arange(96 * size), size)
    load = 0.3 + 0.25 * np.sin(2 * np.pi * phase / 96)
    table = ((phase + 1) % 96 * size)[:, None] + (level[:, None] + [1, -1, 0]).clip(0, size - 1)
    odds = np.column_stack([load, 0.32 + 0 * load, 0.68 - load])
    return spe.Chain(from_table(table, odds), level * (1 + load), discount=0.9999)


def savings(states: int) -> spe.Chain:
    """Assets on a fine grid, and seven levels of a persistent income. A share is consumed."""
    size = states // 7
    point, level = np.divmod(np.arange(7 * size), 7)
    cash = 1.02 * 50 * point / (size - 1) + np.exp(0.3 * (level - 3))
    eaten = np.minimum(cash, 0.6 + 0.07 * cash)
    place = ((cash - eaten) / 50 * (size - 1)).clip(0, size - 1 - 1e-9)[:, None]
    up, move = np.indices((2, 3)).reshape(2, -1)
    table = (place.astype(int) + up) * 7 + (level[:, None] + move - 1).clip(0, 6)
    odds = np.abs(1 - up - place % 1) * np.array([0.05, 0.9, 0.05])[move]
    return spe.Chain(from_table(table, odds), -np.log(eaten), discount=0.995)


def deterministic_map(states: int) -> spe.Chain:
    """The standard map of chaos theory on a lattice: a permutation, with cycles of all lengths."""
    side, cells = box(states, 2)
    kick = np.rint(1.2 * side / (2 * np.pi) * np.sin(2 * np.pi * cells[:, 0] / side)).astype(int)
    speed = (cells[:, 1] + kick) % side
    table = ((cells[:, 0] + speed) % side * side + speed)[:, None]
    return spe.Chain(from_table(table, np.ones(1)), np.cos(cells[:, 0] / side), discount=0.9999)
