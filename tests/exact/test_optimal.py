import itertools

import gymnasium
import numpy as np
import pytest
import quantecon
import scipy.sparse as sp
from scipy.optimize import linprog
from scipy.stats import norm

import exact_fractions as ef
import sparsepe as spe

ALGORITHMS = ["policy_iteration", "value_iteration", "modified_policy_iteration"]


class Tiny:
    """A random problem with ties, loops and rows in random order, and all of its policies."""

    def __init__(self, seed):
        rng = np.random.default_rng(seed)
        self.n = n = int(rng.integers(1, 5))
        self.state = rng.permutation(np.repeat(np.arange(n), rng.integers(1, 4, n)))
        self.P = ef.random_rows(rng, len(self.state), n)
        sure = rng.random(len(self.state)) < 0.4
        self.P[sure] = np.eye(n)[rng.integers(0, n, sure.sum())]
        cost = rng.integers(0, 3, len(self.state)) if seed % 2 else rng.normal(size=len(self.state))
        self.cost = cost * rng.choice([1, -1, 1e-9, 1e9])
        self.discount = float(rng.choice([0.0, 0.5, 0.99, 1 - 1e-9]))
        self.exact = ef.stochastic(self.P), ef.vector(self.cost)
        self.own = [np.flatnonzero(self.state == i) for i in range(n)]

    def mdp(self, **options):
        return spe.MDP(self.P, self.cost, state_of_row=self.state, **options)

    def chain(self, policy):
        rows = [own[action] for own, action in zip(self.own, policy, strict=True)]
        return self.exact[0][rows], self.exact[1][rows]

    def policies(self):
        return itertools.product(*(range(len(own)) for own in self.own))


def check(result, computed, by_policy, maximize):
    best = (np.max if maximize else np.min)(list(by_policy.values()), axis=0)
    finite = np.isfinite(best.astype(float))
    assert (np.isfinite(computed) == finite).all()
    assert ef.errors(computed[finite], best[finite]).max(initial=0) <= result.error_bound
    own = by_policy[tuple(result.policy)]
    assert np.abs(own[finite] - best[finite]).max(initial=0) <= result.loss_bound
    assert (own[~finite] == best[~finite]).all()


@pytest.mark.parametrize("maximize", [False, True])
def test_discounted_against_every_policy(maximize, seeds):
    for seed in seeds(500):
        tiny = Tiny(seed)
        values = {p: ef.values(*tiny.chain(p), tiny.discount) for p in tiny.policies()}
        result = spe.solve(tiny.mdp(discount=tiny.discount, maximize=maximize))
        check(result, result.values, values, maximize)


@pytest.mark.parametrize("maximize", [False, True])
def test_average_against_every_policy(maximize, seeds):
    for seed in seeds(500):
        tiny = Tiny(seed)
        gains = {p: ef.limit(*tiny.chain(p)) for p in tiny.policies()}
        result = spe.solve_average(tiny.mdp(maximize=maximize))
        check(result, result.gain, gains, maximize)


@pytest.mark.parametrize("never", [np.inf, -np.inf])
@pytest.mark.parametrize("maximize", [False, True])
def test_total_against_every_policy(maximize, never, seeds):
    for seed in seeds(500):
        tiny, values, gaining = Tiny(seed), {}, False
        ended = np.arange(tiny.n) == 0
        for policy in tiny.policies():
            P, cost = tiny.chain(policy)
            P[0], cost[0] = ef.identity(tiny.n)[0], 0
            endless = ef.reaches(P, ~ef.reaches(P, ended))
            values[policy] = np.where(endless, never, ef.values(P, cost, 1, ended | endless))
            gaining |= any((1 if maximize else -1) * ef.limit(P, cost) > 0)
        try:
            result = spe.solve(tiny.mdp(terminal=0, maximize=maximize), never_terminates=never)
        except spe.ModelError as error:
            assert gaining, (seed, error)  # noqa: PT017
        else:
            check(result, result.values, values, maximize)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize(
    "name", ["inventory_control", "queue_admission", "slippery_grid", "random_mdp"]
)
def test_the_gallery_against_quantecon(name, algorithm):
    mdp = getattr(spe.gallery, name)(1_600).replace(discount=0.98, terminal=None)
    Q = sp.csr_matrix(mdp.transitions, copy=True)
    peer = quantecon.markov.DiscreteDP(
        -mdp.cost, Q, 0.98, mdp.state_of_row.copy(), mdp.action_of_row.copy()
    )
    result = spe.solve(mdp, algorithm=algorithm)
    np.testing.assert_allclose(
        result.values, -peer.solve().v, rtol=0, atol=result.error_bound + 1e-9
    )
    own = spe.evaluate(mdp.chain(result.policy))
    assert (own.values - result.values).max() <= result.loss_bound + 2 * (
        own.error_bound + result.error_bound
    )


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_larger_total_cost_problem(algorithm):
    mdp = spe.gallery.slippery_grid(2_500).replace(discount=1)
    result = spe.solve(mdp, algorithm=algorithm)
    np.testing.assert_allclose(
        spe.evaluate(mdp.chain(result.policy)).values, result.values, rtol=1e-6
    )
    assert (mdp.action_values(result.values) >= result.values[mdp.state_of_row] - 1e-5).all()


@pytest.mark.parametrize("name", ["inventory_control", "queue_admission", "random_mdp"])
def test_average_cost_satisfies_its_optimality_equation(name):
    mdp = getattr(spe.gallery, name)(2_500).replace(discount=1)
    result = spe.solve_average(mdp)
    best = np.full(mdp.n_states, np.inf)
    np.minimum.at(best, mdp.state_of_row, mdp.action_values(result.relative_values))
    np.testing.assert_allclose(best - result.relative_values, result.gain, rtol=1e-6)


def test_tied_actions_do_not_cycle():
    result = spe.solve(spe.MDP([[1], [1]], [0.3, 0.1 + 0.2], state_of_row=[0, 0], discount=0.9))
    assert result.values == pytest.approx([3])
    assert result.iterations < 3


def test_errors_speak_of_rewards_and_name_states():
    options = {"state_of_row": [0, 0, 1], "maximize": True, "state_names": ["pump", "out"]}
    with pytest.raises(spe.ModelError, match=r"total reward is unbounded.*state 'pump'"):
        spe.solve(spe.MDP([[1, 0], [0, 1], [0, 1]], [1, 0, 0], **options))
    with pytest.raises(spe.ModelError, match=r"state 'pump' may never.*no total reward"):
        spe.solve(spe.MDP([[1, 0], [1, 0], [0, 1]], [-1, -1, 0], **options))


def test_a_loop_whose_costs_cancel():
    P = [[0, 1, 0], [1, 0, 0], [0, 0, 1], [0, 0, 1]]
    result = spe.solve(spe.MDP(P, [0.1, -0.1, 5, 7], state_of_row=[0, 1, 0, 1], terminal=2))
    np.testing.assert_allclose(result.values, [5, 4.9, 0])


def test_gymnasiums_flag_and_repeats():
    table = {
        0: {0: [(0.25, 0, 1, False), (0.25, 0, 1, False), (0.5, 1, 4, True)]},
        1: {0: [(1, 1, -1, False)]},
    }
    mdp = spe.MDP.from_gymnasium(table, discount=0.9)
    np.testing.assert_allclose(spe.solve(mdp).values[:2], [50 / 11, -10])
    for chain in (mdp.chain([0, 0]), mdp.chain(probabilities=[[1], [1]])):
        np.testing.assert_allclose(spe.evaluate(chain).values[:2], [50 / 11, -10])


@pytest.mark.parametrize("discount", [0.99, 1.0])
@pytest.mark.parametrize("name", ["FrozenLake8x8-v1", "CliffWalking-v1", "Taxi-v4"])
def test_gymnasium_against_a_linear_programme_and_its_own_episodes(name, discount):
    environment = gymnasium.make(name).unwrapped
    n, pairs = len(environment.P), [(s, a) for s in environment.P for a in environment.P[s]]
    A, b = np.zeros((len(pairs), n)), np.zeros(len(pairs))
    for row, (state, action) in enumerate(pairs):
        A[row, state] -= 1
        for chance, following, reward, ends in environment.P[state][action]:
            A[row, following] += discount * chance * (not ends)
            b[row] -= chance * reward
    tight = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
    expected = linprog(np.ones(n), A, b, bounds=(None, None), options=tight).x
    mdp = spe.MDP.from_gymnasium(environment, discount=discount)
    best = spe.solve(mdp, rtol=1e-10)
    np.testing.assert_allclose(best.values[:n], expected, rtol=0, atol=1e-8)
    returns = np.zeros(400)
    for episode in range(len(returns)):
        state, ends, weight = environment.reset(seed=episode)[0], False, 1.0
        while not ends:
            state, reward, ends, *_ = environment.step(int(best.policy[state]))
            returns[episode] += weight * reward
            weight *= discount
    assert abs(returns.mean() - mdp.start @ best.values) <= 4 * returns.std() / 20 + 1e-7


def test_an_option_against_backward_induction():
    problem = spe.gallery.american_option(5_000)
    chain, x = problem.chain, np.zeros(problem.chain.n_states)
    for _ in range(len(np.unique(chain.coordinates[:, 0]))):
        going_on = np.where(chain.terminal, 0, chain.discount * (chain.transitions @ x))
        x = np.where(chain.terminal, 0, np.maximum(problem.stop_cost, going_on))
    result = spe.solve(problem)
    np.testing.assert_allclose(result.values, x, atol=1e-8)
    np.testing.assert_allclose(result.continuation_values, going_on, atol=1e-8)
    clear = (np.abs(problem.stop_cost - going_on) > 1e-7) & ~chain.terminal
    assert (result.stopping_set == (problem.stop_cost > going_on))[clear].all()
    black_scholes = np.exp(-0.05) * norm.cdf(0.15 - 0.05 / 0.3) - norm.cdf(-0.15 - 0.05 / 0.3)
    at_expiry = np.where(np.isclose(chain.coordinates[:, 0], 1), problem.stop_cost, -np.inf)
    european = spe.solve(spe.StoppingProblem(chain, at_expiry, maximize=True))
    assert chain.start @ european.values == pytest.approx(black_scholes, abs=1e-3)


def test_stopping_a_fair_walk_gives_the_concave_hull():
    walk = spe.Chain(spe.gallery.gamblers_ruin(5).transitions)
    result = spe.solve(spe.StoppingProblem(walk, [-1, 0, 4, -np.inf, 2], maximize=True))
    np.testing.assert_allclose(result.values, [0, 2, 4, 3, 2], atol=1e-7)
    assert result.stopping_set.tolist() == [False, False, True, False, True]
