"""Weighted Bellman equations from their definitions, with n × n matrices."""

import numpy as np

import sparsepe as spe


def random_chain(draw, n, *, total=False, density=0.5):
    """With ``total``, state 0 is terminal and there is no discount."""
    P = draw.random((n, n)) * (draw.random((n, n)) < density)
    P[np.arange(n), np.arange(n) - 1] += 0.3
    options = {"terminal": [0]} if total else {"discount": draw.uniform(0.3, 0.99)}
    return spe.Chain(P / P.sum(axis=1, keepdims=True), draw.normal(size=n), **options)


def parts(chain):
    """discount P and the cost, with nothing at terminal states."""
    live = np.ones(chain.n_states) if chain.terminal is None else ~chain.terminal
    return chain.discount * chain.transitions.toarray() * np.outer(live, live), chain.cost * live


def by_table(chain, c):
    B, _ = parts(chain)
    c = np.broadcast_to(c, (len(B), np.shape(c)[-1]))
    return sum(w[:, None] * np.linalg.matrix_power(B, k + 1) for k, w in enumerate(c.T))


def by_lambda(chain, lam):
    B, _ = parts(chain)
    rows = np.broadcast_to(lam, len(B))
    return np.array(
        [(1 - x) * np.linalg.solve(np.eye(len(B)) - x * B, B)[i] for i, x in enumerate(rows)]
    )


def exact(chain):
    B, g = parts(chain)
    return np.linalg.solve(np.eye(len(g)) - B, g)


def offset(chain, A):
    """b, since the exact values are the fixed point."""
    return exact(chain) - A @ exact(chain)


def random_horizon(draw, chain, kind):
    """A horizon and its A."""
    n = chain.n_states
    if kind == 0:
        steps = int(draw.integers(1, 5))
        return spe.Horizon.fixed(steps), by_table(chain, np.eye(steps)[-1])
    if kind in (1, 2):
        lam = draw.random() if kind == 1 else (draw.random(n) * 1.4 - 0.2).clip(0, 1)
        return spe.Horizon.geometric(lam), by_lambda(chain, lam)
    if kind == 3:
        c = draw.dirichlet(np.ones(5), n)
        return spe.Horizon.table(c[:, :4], infinity=c[:, 4]), by_table(chain, c[:, :4])
    region = draw.random(n) < 0.5
    (first, A), (second, B) = (random_horizon(draw, chain, k) for k in (2, 0))
    return spe.Horizon.mixture([(region, first)], rest=second), np.where(region[:, None], A, B)


def projector(features, xi):
    return features @ np.linalg.pinv(np.sqrt(xi)[:, None] * features) * np.sqrt(xi)


def projected(chain, A, features, xi):
    Pi = projector(features if chain.terminal is None else features * ~chain.terminal[:, None], xi)
    return np.linalg.solve(np.eye(len(A)) - Pi @ A, Pi @ offset(chain, A))


def operator_norm(L, xi):
    on = xi > 0
    if np.abs(L[on][:, ~on]).max(initial=0) > 1e-11:
        return np.inf
    return np.linalg.norm(np.sqrt(xi[on])[:, None] * L[on][:, on] / np.sqrt(xi[on]), 2)
