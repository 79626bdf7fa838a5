"""BiCGSTAB around any preconditioner."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sparsepe._core.arrays import ROUNDOFF, Floats, Index, OutFloats
from sparsepe._core.compiling import Kernel
from sparsepe._core.threads import spread
from sparsepe.linalg.matrix import Matrix
from sparsepe.linalg.method import Goal, Method, Record, Unsuited, Watch


@dataclass
class Krylov(Method):
    """``precondition(b, transposed)`` may reuse its result's memory on the next call."""

    name: str
    matrix: Matrix
    precondition: Callable[[Floats, bool], Floats]
    record: Record
    grace: int
    patience: int

    @cached_property
    def shadow(self) -> Floats:
        # The textbook choice, b itself, breaks down when b has a single nonzero.
        return np.random.default_rng(0).random(self.matrix.size) - 0.25

    def solve(self, b: Floats, goal: Goal) -> Floats:
        n, transposed = len(b), goal.transposed
        x, r, p, v, t = np.zeros(n), b.copy(), b.copy(), np.empty(n), np.empty(n)
        watch = Watch(self.name, self.grace, self.patience)
        first = goal.norm(b)
        # Below this multiple of the solution, the recurrence no longer tracks the true residual.
        noise = 4 * ROUNDOFF * float(self.matrix.diagonal.mean())

        def advance(step: float, z: Floats, image: Floats) -> tuple[bool, float]:
            self.record.iterations += 1
            parts = np.array(spread(_advance, n, step, z, image, self.shadow, x, r, transposed))
            norm, size = parts[:, :2].sum(axis=0) if transposed else parts[:, :2].max(axis=0)
            rho = parts[:, 2].sum()
            target = max(goal.target(size), noise * size, ROUNDOFF * first)
            if not np.isfinite(rho):
                raise Unsuited("it broke down")
            if norm > target and (reason := watch.objection(norm, target)):
                raise Unsuited(reason, x if norm < first / 100 else None)
            return norm <= target, rho

        if first <= goal.absolute:
            return x
        rho = (self.shadow * r).sum()
        while True:
            z = self.precondition(p, transposed)
            alpha = np.divide(rho, self.matrix.apply(z, v, self.shadow, transposed)[0])
            if advance(alpha, z, v)[0]:
                return x
            z = self.precondition(r, transposed)
            omega = np.divide(*self.matrix.apply(z, t, r, transposed))
            previous = rho
            done, rho = advance(omega, z, t)
            if done:
                return x
            spread(_turn, n, rho / previous * alpha / omega, omega, r, v, p)


@Kernel
def _advance(
    start: Index, stop: Index, step: float, z: Floats, image: Floats, shadow: Floats,
    x: OutFloats, r: OutFloats, summed: bool,
) -> tuple[float, float, float]:  # fmt: skip
    norm = size = rho = 0.0
    for i in range(start, stop):
        moved, left = x[i] + step * z[i], r[i] - step * image[i]
        x[i], r[i] = moved, left
        rho += shadow[i] * left
        if summed:
            norm, size = norm + abs(left), size + abs(moved)
        else:
            norm, size = max(norm, abs(left)), max(size, abs(moved))
    return norm, size, rho


@Kernel
def _turn(
    start: Index, stop: Index, beta: float, omega: float, r: Floats, v: Floats, p: OutFloats
) -> None:
    for i in range(start, stop):
        p[i] = r[i] + beta * (p[i] - omega * v[i])
