"""Answers in rational arithmetic, straight from the definitions, and small chains to try."""

from fractions import Fraction

import numpy as np


def stochastic(P):
    rows = [[Fraction(float(p)) for p in row] for row in P]
    return np.array([[p / sum(row) for p in row] for row in rows], dtype=object)


def vector(values):
    return np.array([Fraction(float(value)) for value in values], dtype=object)


def identity(n):
    return np.eye(n, dtype=int).astype(object)


def solve(A, b):
    """Some solution of Ax = b, by Gauss-Jordan elimination."""
    M = [[Fraction(a) for a in row] + [Fraction(rhs)] for row, rhs in zip(A, b, strict=True)]
    x, pivots = np.zeros(np.shape(A)[1], dtype=object), []
    for column in range(len(x)):
        top = len(pivots)
        row = next((r for r in range(top, len(M)) if M[r][column]), None)
        if row is None:
            continue
        M[top], M[row] = M[row], M[top]
        M[top] = [entry / M[top][column] for entry in M[top]]
        for r, other in enumerate(M):
            if r != top and other[column]:
                M[r] = [a - other[column] * p for a, p in zip(other, M[top], strict=True)]
        pivots.append(column)
    x[pivots] = [M[row][-1] for row in range(len(pivots))]
    return x


def values(P, cost, discount, ended=None):
    """P and cost are rational."""
    on = np.ones(len(P), bool) if ended is None else ~ended
    x = np.zeros(len(P), dtype=object)
    x[on] = solve(identity(on.sum()) - Fraction(discount) * P[np.ix_(on, on)], cost[on])
    return x


def limit(P, v):
    """The Cesàro limit of P^k v: the part of v that (I - P) cannot produce."""
    A = identity(len(P)) - P
    return v - A @ solve(A @ A, A @ v)


def reaches(P, goal):
    """The states with a path to the goal."""
    goal = np.array(goal)
    for _ in range(len(P)):
        goal = goal | (np.asarray(P, float) @ goal > 0)
    return goal


def errors(computed, exact):
    return np.abs(vector(computed) - exact)


def random_rows(rng, rows, n):
    """Sparse rows that sum to 1 only roughly, with probabilities of very different sizes."""
    P = rng.random((rows, n)) ** rng.choice([1, 1, 8]) * (rng.random((rows, n)) < rng.random())
    P[np.arange(rows), rng.integers(0, n, rows)] += 0.1 * (P.sum(axis=1) == 0)
    P /= P.sum(axis=1, keepdims=True)
    return P.astype(np.float32) if rng.random() < 0.2 else P


def random_chain(seed):
    """(P, cost, discount): general, periodic or triangular, with costs from 1e-20 to 1e20."""
    rng = np.random.default_rng(seed)
    n = int(rng.integers(1, 9))
    P = random_rows(rng, n, n)
    if seed % 4 < 2:
        period, (i, j) = rng.integers(1, n + 1), np.indices((n, n))
        allowed = (j - i - 1) % period == 0 if seed % 4 == 0 else j >= i
        P = (P + (np.sum(P * allowed, axis=1, keepdims=True) == 0)) * allowed
        P = P / P.sum(axis=1, keepdims=True)
    exponents = rng.uniform(-20, 20, n if rng.random() < 0.3 else 1)
    cost = (rng.random(n) - rng.choice([0, 0.5])) * 10**exponents * (rng.random(n) < 0.8)
    return P, cost, float(rng.choice([0.0, 0.3, 0.9, 0.999, 1 - 1e-6, 1 - 1e-9]))
