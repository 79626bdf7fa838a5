"""Markov chains."""

from __future__ import annotations

import numpy as np

from sparsepe.gallery.building import box, checked, from_table, neighbours
from sparsepe.models.chain import Chain


def grid_walk(states: int = 10_000, *, drift: float = 0.01, seed: int = 1) -> Chain:
    """A walk on a square that drifts along the first axis. The cost is a wave plus noise."""
    side, points = box(checked(states, 4), 2)
    table = neighbours(side, points, [(1, 0), (-1, 0), (0, 1), (0, -1)])
    wave = np.sin(6 * points[:, 0] / side) * np.cos(4 * points[:, 1] / side)
    cost = wave + np.random.default_rng(seed).random(len(points))
    P = from_table(table, 0.25 + drift * np.array([1, -1, 0, 0]))
    return Chain(P, cost, discount=0.9999, coordinates=points)


def tandem_queue(
    states: int = 10_000, *, arrival: float = 0.9, service: tuple[float, float] = (1.0, 1.0)
) -> Chain:
    """Two finite queues in series, one event a step. Each customer costs 1 a step."""
    side, lengths = box(checked(states, 3), 2)
    table = neighbours(side, lengths, [(1, 0), (-1, 1), (0, -1)])
    P = from_table(table, np.array([arrival, *service]))
    return Chain(P, lengths.sum(axis=1), discount=0.9999, coordinates=lengths)


def queue_network(states: int = 8_000, *, arrival: float = 0.7, feedback: float = 0.2) -> Chain:
    """Three queues in series, whose last sends a share of its customers back to the first."""
    side, lengths = box(checked(states, 5), 3)
    events = [(1, 0, 0), (-1, 1, 0), (0, -1, 1), (0, 0, -1), (1, 0, -1)]
    odds = np.array([arrival, 1, 1, 1 - feedback, feedback])
    P = from_table(neighbours(side, lengths, events), odds)
    return Chain(P, lengths.sum(axis=1), discount=0.999, coordinates=lengths)


def random_chain(states: int = 10_000, *, successors: int = 5, seed: int = 2) -> Chain:
    """A Garnet chain: successors, probabilities and costs are all drawn at random."""
    n, draw = checked(states, successors), np.random.default_rng(seed)
    table = draw.integers(n, size=(n, successors))
    P = from_table(table, draw.random(table.shape))
    return Chain(P, draw.random(n), discount=0.999, coordinates=np.arange(n))


def nearly_decomposable(states: int = 10_000, *, block: int = 1_000, seed: int = 3) -> Chain:
    """Random blocks that mix fast inside and are rarely left. Coordinates are block and member."""
    n, draw = checked(states, 6), np.random.default_rng(seed)
    block = min(block, n // 2)
    blocks = n // block
    home, member = np.divmod(np.arange(blocks * block), block)
    inside = (home * block)[:, None] + draw.integers(block, size=(len(home), 5))
    table = np.column_stack([inside, draw.integers(len(home), size=len(home))])
    escape = 10 ** draw.uniform(-5, -2, blocks)
    P = from_table(table, np.column_stack([draw.random(inside.shape), escape[home]]))
    cost = draw.random(len(home)) + draw.random(blocks)[home]
    return Chain(P, cost, discount=0.9999, coordinates=np.column_stack([home, member]))


def machine_replacement(states: int = 10_000, *, seed: int = 4) -> Chain:
    """Wear grows by random shocks until the machine is replaced; costs grow with the wear."""
    n, draw = checked(states, 4), np.random.default_rng(seed)
    wear = np.arange(n)
    table = np.column_stack([wear, wear + 1, wear[:, None] + draw.integers(2, 50, (n, 2))])
    table[table >= n] = 0
    P = from_table(table, draw.random(table.shape))
    return Chain(P, np.linspace(0, 1, n) + draw.random(n), discount=0.9999, coordinates=wear)


def web_graph(states: int = 10_000, *, seed: int = 5) -> Chain:
    """Pages with five links of heavy-tailed reach and a weak one to a hub. A few pages absorb."""
    n, draw = checked(states, 6), np.random.default_rng(seed)
    page = np.arange(n)
    reach = np.rint(5 * draw.standard_cauchy((n, 5))).astype(int)
    hub = (draw.random(n) ** 4 * n).astype(int)
    table = np.column_stack([(page[:, None] + reach).clip(0, n - 1), hub])
    dead_end = draw.random(n) < 1e-4
    table[dead_end] = page[dead_end, None]
    odds = draw.random(table.shape)
    odds[:, -1] *= 0.05
    return Chain(from_table(table, odds), draw.random(n), discount=0.999, coordinates=page)


def gamblers_ruin(states: int = 101, *, win: float = 0.5) -> Chain:
    """Bet 1 until ruined or at the top fortune. Values are the expected number of bets."""
    n = checked(states, 2, least=3)
    fortune = np.arange(n)
    table = np.column_stack([fortune + 1, fortune - 1])
    table[[0, -1]] = [[0], [n - 1]]
    labels = {"ruined": 0, "rich": n - 1}
    P = from_table(table, np.array([win, 1 - win]))
    return Chain(P, 1.0, terminal=[0, n - 1], coordinates=fortune, labels=labels, start=n // 2)


def countdown(states: int = 51) -> Chain:
    """Example 2.1 of *Weighted Bellman Equations*: count down to 0, paying 1 a step.

    The top state instead refunds all that will be paid after it.
    """
    n = checked(states, 1, least=3)
    count = np.arange(n)
    cost = np.r_[0.0, np.ones(n - 2), 2.0 - n]
    P = from_table((count - 1).clip(0)[:, None], np.ones(1))
    return Chain(P, cost, discount=0.999, coordinates=count)
