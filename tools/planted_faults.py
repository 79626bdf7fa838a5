"""A simulator of the tandem queue that shares no code with sparsepe, and faults to plant in it."""

import numpy as np

import sparsepe as spe

MOVES = np.array([(1, 0), (-1, 1), (0, -1)])
RATES = np.array([0.9, 1.0, 1.0])
FAULTS = {
    "service": ("frequency", "change the cost by -1"),
    "next cost": ("cost", "next state"),
    "boundary": ("impossible", "stay put"),
    "repeats": ("dependence", "reused"),
    "clock": ("time", "shorter"),
}


class Tandem:
    """The queue with its states renumbered and no coordinates, in steps and with rates."""

    def __init__(self, side):
        self.side, plain = side, spe.gallery.tandem_queue(side * side)
        self.order = np.random.default_rng(0).permutation(side * side)
        self.place = np.argsort(self.order)
        P, cost = plain.transitions[self.order][:, self.order], plain.cost[self.order]
        self.chain = spe.Chain(P, cost, discount=plain.discount)
        Q = P * RATES.sum()
        Q.setdiag(0)
        self.clocked = spe.Chain.from_rates(Q, cost, discount_rate=3e-4)

    def log(self, seed, fault=None, blocks=10_000, length=100):
        draw = np.random.default_rng(seed)
        odds = np.cumsum(RATES * [1, 1, 1.03 if fault == "service" else 1])
        top = self.side - np.array([1 + (fault == "boundary"), 1])
        points, chance = [draw.integers(self.side, size=(blocks, 2))], draw.random(blocks)
        for _ in range(length):
            reused = draw.random(blocks) < (0.01 if fault == "repeats" else 0)
            chance = np.where(reused, chance, draw.random(blocks))
            move = MOVES[np.searchsorted(odds / odds[-1], chance)]
            after = points[-1] + move
            blocked = ((after < 0) | ((after > top) & (move > 0))).any(axis=1)
            points.append(np.where(blocked[:, None], points[-1], after))
        points = np.stack(points, axis=1)
        state, customers = self.place[points @ [self.side, 1]], points.sum(axis=2)
        cost = (customers[:, 1:] if fault == "next cost" else customers[:, :-1]).ravel()
        options = {"episode": np.repeat(np.arange(blocks), length)}
        if fault in ("clock", "true clock"):
            options["time"] = (
                draw.exponential(size=cost.size) / RATES.sum() / (1.03 if fault == "clock" else 1)
            )
            cost = cost * options["time"]
        return spe.Trajectories.from_transitions(
            state[:, :-1].ravel(), state[:, 1:].ravel(), cost, **options
        )

    def verdict(self, seed, fault=None, **size):
        model = self.clocked if fault in ("clock", "true clock") else self.chain
        return spe.validate(model, self.log(seed, fault, **size))


def named(verdict, fault):
    """Whether the first finding is the right one, and gives example states."""
    check, words = FAULTS[fault]
    first = verdict.findings[0] if verdict.findings else None
    return bool(first and first.check == check and words in first.message and first.states)


def own_lstd(paths, features, discount, right):
    """A user's off-policy LSTD(0), as the pair (C, b). Unless ``right``, it forgets the ratio."""
    here, there = features[paths.state], features[paths.next_state]
    ratio = paths.ratio if right else np.ones(len(paths))
    return here.T @ (here - discount * ratio[:, None] * there), here.T @ (ratio * paths.cost)
