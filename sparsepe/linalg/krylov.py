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
from sparsepe.linalg.smoother import Smoother

PERIOD = 10_007  # Of the random shadow vector.


@dataclass
class Krylov(Method):
    """BiCGSTAB on both sides of the incomplete LU, at one read of each link a step."""

    name: str
    matrix: Matrix
    record: Record
    grace: int
    patience: int

    @cached_property
    def shadow(self) -> Floats:
        # The textbook choice, b itself, breaks down when b has a single nonzero.
        return np.resize(
            np.random.default_rng(0).random(min(self.matrix.size, PERIOD)) - 0.25, self.matrix.size
        )

    def solve(self, b: Floats, goal: Goal) -> Floats:
        n, transposed = len(b), goal.transposed
        if goal.norm(b) <= goal.absolute:
            return np.zeros(n)
        r = self._begin(b, transposed)
        x, p, v, t = np.zeros(n), r.copy(), np.empty(n), np.empty(n)
        watch = Watch(self.name, self.grace, self.patience)
        first = goal.norm(r)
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

        rho = np.einsum("i,i", self.shadow, r)
        while True:
            z, mixed, _ = self._image(p, v, self.shadow, transposed)
            alpha = np.divide(rho, mixed)
            if advance(alpha, z, v)[0]:
                return x
            z, mixed, square = self._image(r, t, r, transposed)
            omega, previous = np.divide(mixed, square), rho
            done, rho = advance(omega, z, t)
            if done:
                return x
            spread(_turn, n, rho / previous * alpha / omega, omega, r, v, p)

    def _smoother(self, transposed: bool) -> Smoother:
        return self.matrix.smoother(transposed)

    def _begin(self, b: Floats, transposed: bool) -> Floats:
        """The first residual, in an array of its own."""
        r = np.empty(len(b))
        self._smoother(transposed).left_half(b, np.zeros(len(b)), r, b)
        return r

    def _image(
        self, p: Floats, out: Floats, other: Floats, transposed: bool
    ) -> tuple[Floats, float, float]:
        """The preconditioned p, and the products of its image, ``out``, with other and itself."""
        smoother = self._smoother(transposed)
        z = smoother.right_half(p)
        return z, *smoother.left_half(p, z, out, other)


@dataclass
class Preconditioned(Krylov):
    """``cycle(b, transposed)`` preconditions on the right. It may reuse its result's memory."""

    cycle: Callable[[Floats, bool], Floats]

    def _begin(self, b: Floats, transposed: bool) -> Floats:
        return b.copy()

    def _image(
        self, p: Floats, out: Floats, other: Floats, transposed: bool
    ) -> tuple[Floats, float, float]:
        z = self.cycle(p, transposed)
        return z, *self._smoother(transposed).apply(z, out, other)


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
