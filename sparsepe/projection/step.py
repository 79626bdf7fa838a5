"""One discounted step of a chain, on several vectors at once: each is a row of a table."""

from __future__ import annotations

from functools import cached_property

import numpy as np
import scipy.sparse as sp

from sparsepe._core.arrays import Mask, Sparse, Table, scale_rows
from sparsepe._core.errors import ConvergenceError
from sparsepe.exact.termination import Solvers
from sparsepe.linalg import Solver, product
from sparsepe.models.chain import Chain, require_chain
from sparsepe.models.stopping import StoppingProblem

THREADED = 30_000  # States from which a vector at a time, on all threads, beats SciPy's block.


class Step:
    """P with the rows and columns of the ends removed. A chain with rates is uniformised."""

    def __init__(self, chain: Chain) -> None:
        require_chain(chain)
        chain._require_cost()
        self.chain = chain = chain._uniformized()
        self.size, self.discount = chain.n_states, chain.discount
        self.solver: Solver = Solvers(chain, "auto").for_cost(chain._cost)[0]
        self.ended = self.solver.system.fixed
        self.cost = np.where(self.ended, 0.0, chain.cost)

    @cached_property
    def matrix(self) -> Sparse:
        return _without_ends(self.chain.transitions, self.ended)

    @cached_property
    def discounted(self) -> Sparse:
        return self.discount * self.matrix

    @cached_property
    def transpose(self) -> Sparse:
        return sp.csr_array(self.matrix.T)

    def move(self, X: Table, transposed: bool = False) -> Table:
        """Px, or P'x."""
        P = self.transpose if transposed else self.matrix
        if self.size < THREADED:
            return np.asarray(P @ X.T).T
        moved = np.empty(X.shape)
        for x, out in zip(X, moved, strict=True):
            product(P, np.ascontiguousarray(x), out)
        return moved

    def difference(self, X: Table, transposed: bool = False) -> Table:
        """(I - discount P)x, for x that is 0 at the ends."""
        if 0 < 1 - self.discount < 1e-5 and not transposed:  # Plain doubles would lose the leak.
            system, zeros = self.solver.system, np.zeros(self.size)
            return (
                np.array([system.residual(-np.ascontiguousarray(x), zeros)[0] for x in X])
                * ~self.ended
            )
        moved = self.move(X, transposed)
        moved *= -self.discount
        moved += X
        return moved

    def exact(self, X: Table, rtol: float, transposed: bool = False) -> Table:
        """(I - discount P)⁻¹x."""
        found = [self.solver.solve(x, rtol=rtol, transposed=transposed) for x in X]
        if not all(each.converged for each in found):
            raise ConvergenceError(f"could not prove rtol={rtol:g} for the exact values.")
        return np.array([each.x for each in found])


class StoppingStep:
    """Going on in a stopping problem, with rewards turned into costs. The chain need not end."""

    def __init__(self, problem: StoppingProblem) -> None:
        chain, sign = problem.chain, -1 if problem.maximize else 1
        self.ended, self.stop_cost = chain._ended, sign * problem.stop_cost
        self.cost = np.where(self.ended, 0.0, sign * chain.cost)
        self.discounted = chain.discount * _without_ends(chain.transitions, self.ended)


def _without_ends(P: Sparse, ended: Mask) -> Sparse:
    if not ended.any():
        return P
    P = scale_rows(P, 1.0 - ended).copy()
    P.data[ended[P.indices]] = 0.0
    P.eliminate_zeros()
    return P
