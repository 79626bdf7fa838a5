"""Solve r = D T^(c)(Φr), for a chain or a decision problem."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from sparsepe._core.arrays import OUTWARD, Floats, Integers, Sparse, largest, row_sums, scale_rows
from sparsepe._core.errors import ConvergenceError
from sparsepe._core.progress import progress, report
from sparsepe.aggregation.schemes import Aggregation, as_scheme
from sparsepe.exact.evaluation import evaluate
from sparsepe.models.chain import Chain
from sparsepe.models.mdp import MDP
from sparsepe.models.rows import canonical
from sparsepe.projection.equation import Equation, Fit, Inverse
from sparsepe.projection.features import Features
from sparsepe.projection.horizon import Horizon
from sparsepe.projection.inverses import approximate_inverse, iterated
from sparsepe.projection.mapping import BellmanMapping, operator
from sparsepe.projection.projecting import projection_weights
from sparsepe.projection.step import Step
from sparsepe.simulation.plan import policy_shares

MOST_POLICIES = 500
FEW_GROUPS = 32  # Up to here, solving for every group at once beats iterating.


@dataclass(frozen=True, eq=False, repr=False)
class Aggregated(Fit):
    """The groups' values as ``coefficients``, and ``values`` within ``error_bound`` of the truth.

    ``model`` is the small chain of one step, whatever the horizon. It has one more state if
    terminal states share a group with others. ``groups`` holds each state's group.
    """

    error_bound: float
    model: Chain
    groups: Integers = field(repr=False)
    _disaggregation: Sparse = field(repr=False)
    _contraction: float = field(repr=False)  # Of D T^(c) Φ, in the sup-norm.


@dataclass(frozen=True, eq=False, repr=False)
class AggregatedPolicy(Aggregated):
    """The ``policy`` is greedy for the values, and ``policy_values`` are its exact ones.

    The bound concerns the optimal values, and is infinite with no discount. ``model`` is the
    policy's.
    """

    policy: Integers
    policy_values: Floats


def aggregate(
    model: Chain | MDP, partition: Any, *, horizon: Horizon | None = None, weights: Any = None,
    empty: str = "error",
) -> Aggregated:  # fmt: skip
    """Give each group of states one value. In an MDP, each state still chooses its own action.

    Parameters
    ----------
    partition
        A label for each state, a list of sets of states, or an ``Aggregation``.
    horizon, weights
        As for ``project``. The weights say how much each state counts in its group.
    empty
        "even" weights the states of a group evenly if it has no weight. By default that is an
        error.

    Examples
    --------
    >>> chain = Chain([[0, 0.5, 0.5], [1, 0, 0], [1, 0, 0]], [0, 3, 3], discount=0.5)
    >>> aggregate(chain, [{0}, {1, 2}]).values
    array([2., 4., 4.])
    """
    if empty not in ("error", "even"):
        raise ValueError(f'empty must be "error" or "even", not {empty!r}.')
    with progress("Aggregating"):
        if isinstance(model, MDP):
            return _optimise(
                model, as_scheme(partition, model._states), horizon, weights, empty == "even"
            )
        step = Step(model)
        scheme, xi = as_scheme(partition, model._states), projection_weights(model, weights)
        return Small(model, step, scheme, xi, empty == "even").result(BellmanMapping(step, horizon))


class Small:
    """The aggregated problem of one chain."""

    def __init__(
        self, chain: Chain, step: Step, scheme: Aggregation, weights: Floats, even: bool
    ) -> None:
        self.chain, self.step, self.scheme = chain, step, scheme
        self.Phi, self.D, self.mass = scheme._matrices(weights, step.ended, even)

    @cached_property
    def moves(self) -> Sparse:
        """DPΦ, without the ends."""
        return sp.csr_array(self.D @ (self.step.matrix @ self.Phi))

    @cached_property
    def model(self) -> Chain:
        step, P, names = self.step, self.moves, self.scheme._names
        cost, ends = self.D @ step.cost, row_sums(self.D) == 0
        if step.ended.any():
            # An end stays in its group only if that holds nothing else.
            apart = sp.csr_array(scale_rows(self.scheme.membership, 1.0 * step.ended))
            arriving = self.D @ (step.chain.transitions @ apart)
            lost = arriving @ (1.0 * ~ends) + np.where(ends, 0.0, 1 - row_sums(self.D)).round(14)
            P = P + arriving @ sp.diags_array(1.0 * ends)
            if lost.any():
                P = sp.hstack([P, sp.csr_array(lost[:, None])], format="csr")
                P.resize(P.shape[1], P.shape[1])
                cost, ends = np.append(cost, 0.0), np.append(ends, True)
                names = names and [*names, "end" if "end" not in names else ("end",)]
        options: dict[str, Any] = {
            "terminal": ends if step.ended.any() else None,
            "state_names": names,
        }
        if (rate := self.chain.discount_rate) is None:
            small = Chain(P, cost, discount=step.discount, **options)
        else:
            clock = float(row_sums(self.chain._rows).max()) or 1.0
            Q = canonical(clock * (P - sp.diags_array(P.diagonal())), "Q")
            small = Chain.from_rates(Q, cost * (clock + rate), discount_rate=rate, **options)
        small._maximize = self.chain._maximize
        return small

    @cached_property
    def one_step(self) -> Sparse:
        return canonical(sp.eye_array(len(self.mass)) - self.step.discount * self.moves, "C")

    @cached_property
    def one_step_inverse(self) -> Inverse:
        """Good to some digits."""
        return approximate_inverse(self.one_step)

    def solve(self, mapping: BellmanMapping) -> tuple[Floats, Equation]:
        Phi, D, d = self.Phi, self.D, len(self.mass)
        units = np.ones(d)
        b, soft = D @ mapping.b, sp.eye_array(d) - D @ Phi
        if mapping._is_one_step:
            K, share = self.one_step, 1.0
        else:
            share = 1 / max(float(np.mean(D @ mapping._returns(np.ones((1, Phi.shape[0])))[0])), 1)
            if (gaps := mapping._sparse_gap(Phi)) is not None:
                K = sp.csr_array(soft + D @ gaps)
            elif d <= FEW_GROUPS or d * Phi.shape[0] <= 2**20:
                K = sp.csr_array(soft + D @ mapping._gap(Phi.T.toarray(order="C")).T)
            else:
                K = operator(
                    d,
                    lambda R: (soft @ R.T + D @ mapping._gap((Phi @ R.T).T).T).T,
                    lambda R: R @ soft + mapping._gap(R @ D, True) @ Phi,
                )
        inverse = iterated(
            K,
            lambda v, t: (1 - share) * v + share * self.one_step_inverse(v, t),
            units,
            Phi,
            max(mapping._accuracy, 1e-13),
        )
        r = _values(self.model)[:d] if mapping._is_one_step else inverse(b)
        mass, gram = (
            np.where(self.mass > 0, self.mass, 1.0),
            sp.diags_array(self.mass, format="csr"),
        )
        matrix = (
            gram @ K
            if sp.issparse(K)
            else operator(
                d, lambda R: (K @ R.T).T * self.mass, lambda R: (K.T @ (R * self.mass).T).T
            )
        )

        def solve(v: Floats, transposed: bool = False) -> Floats:
            return inverse(v, True) / mass if transposed else inverse(v / mass)

        return r, Equation(matrix, self.mass * b, gram, solve, lambda v, _=False: v / mass)

    def result(self, mapping: BellmanMapping) -> Aggregated:
        r, equation = self.solve(mapping)
        features = Features(self.scheme.membership, self.chain._states, self.step.ended)
        x, reach = features.times(r), mapping._ahead(1.0 - self.step.ended[None])[0]
        bound = self._bound(x)
        if not mapping._is_one_step and reach.max() < 1 - 1e3 * mapping._accuracy:
            # T^(c) contracts faster than T. The margins cover the tolerance of its products.
            margin = 100 * mapping._accuracy
            gap = largest(mapping(x) - x) + margin * (largest(x) + largest(mapping.b))
            bound = min(bound, gap / (1 - reach.max() - margin))
        contraction = float((self.D @ reach).max())
        return Aggregated(
            r, equation, features, bound, self.model, self.scheme.groups, self.D, contraction
        )

    def _bound(self, x: Floats) -> float:
        """From the residual, or else from the range of the costs."""
        solver, chain = self.step.solver, self.step.chain
        residual, radius = solver.system.residual(x, self.step.cost)
        radius += 0.0 if chain._cost.radius is None else chain._cost.radius
        if self.chain is not chain:  # Uniformising has rounded the model.
            radius += 1e-15 * (largest(x) + largest(self.step.cost))
        worst = np.where(self.step.ended, 0.0, np.abs(residual) + radius)
        bound = math.inf if solver.certificate is None else solver.certificate.error(worst, False)
        if chain.discount < 1:
            low, high = np.array([self.step.cost.min(), self.step.cost.max()]) / (
                1 - chain.discount
            )
            rounding = (largest(radius) + 1e-15 * largest(self.step.cost)) / (1 - chain.discount)
            bound = min(bound, (max(x.max() - low, high - x.min()) + rounding) * OUTWARD)
        return float(bound)


def _values(small: Chain) -> Floats:
    try:
        return evaluate(small, rtol=1e-13).values
    except ConvergenceError:
        return evaluate(small).values


def _optimise(
    mdp: MDP, scheme: Aggregation, horizon: Any, weights: Any, even: bool
) -> AggregatedPolicy:
    """Policy iteration, which ends after finitely many steps if the horizon is one step."""
    mdp._require_cost()
    chain, sign = mdp.chain(probabilities=policy_shares(mdp, None)), -1 if mdp.maximize else 1
    policy: Any = None
    xi, seen = projection_weights(chain, weights), set()
    for count in range(MOST_POLICIES):
        report(f"policy {count + 1}")
        with progress("Aggregating"):
            small = Small(chain, step := Step(chain), scheme, xi, even)
            r, equation = small.solve(BellmanMapping(step, horizon))
        x = small.Phi @ r
        policy = mdp._improved(mdp.action_values(x), policy)
        if (key := hash(policy.tobytes())) in seen:
            break
        seen.add(key)
        chain = mdp.chain(policy)
    best = mdp.action_values(x)[mdp._actions.rows(mdp.greedy(x), mdp._ended)]
    rounding = 1e-15 * np.diff(mdp._rows.indptr).max() * (largest(x) + largest(mdp.cost))
    bound = (
        (largest(best - x) + rounding) / (1 - mdp.discount) * OUTWARD
        if mdp.discount < 1
        else math.inf
    )
    lifted = evaluate(mdp.chain(policy), never_terminates=sign * np.inf).values
    features = Features(scheme.membership, mdp._states, step.ended)
    shared = bound, small.model, scheme.groups, small.D, mdp.discount
    return AggregatedPolicy(r, equation, features, *shared, policy, lifted)
