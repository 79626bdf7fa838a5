import numpy as np
import pandas as pd
import pytest
import quantecon
import scipy.sparse as sp

import sparsepe as spe

# Puterman's two-state problem, whose second state has one action. Its optimum is known.
Q = np.array([[[0.5, 0.5], [0, 1]], [[0, 1], [0.5, 0.5]]])
R = np.array([[5, 10], [-1, -np.inf]])
BEST = [(5 - 5.5 * 0.95) / ((1 - 0.5 * 0.95) * (1 - 0.95)), -20]
ROWS, REWARDS = Q.reshape(4, 2)[:3], R.ravel()[:3]
OPTIONS = {"discount": 0.95, "maximize": True}
NAMED = spe.MDP(
    ROWS, REWARDS, state_of_row=[0, 0, 1], action_of_row=["wait", "go", "wait"],
    state_names=["a", "b"], **OPTIONS,
)  # fmt: skip


def step(state):
    if state == "b":
        return {"wait": [("b", 1, -1)]}
    return {"wait": [("a", 0.25, 2), ("a", 0.25, 8), ("b", 0.5, 5)], "go": [("b", 1, 10)]}


@pytest.mark.parametrize(
    "build",
    [
        lambda: NAMED,
        lambda: spe.MDP(ROWS[[2, 0, 1]], REWARDS[[2, 0, 1]], state_of_row=[1, 0, 0], **OPTIONS),
        lambda: spe.MDP(ROWS, R, state_of_row=[0, 0, 1], **OPTIONS),
        lambda: spe.MDP.from_matrices([sp.csr_array(Q[:, 0]), Q[:, 1]], R, **OPTIONS),
        lambda: spe.MDP.from_array(Q, R, axes="state, action, next", **OPTIONS),
        lambda: spe.MDP.from_array(Q.transpose(1, 0, 2), R, axes="action state next", **OPTIONS),
        lambda: spe.MDP.from_quantecon(quantecon.markov.DiscreteDP(R, Q, 0.95)),
        lambda: spe.MDP.from_quantecon(
            quantecon.markov.DiscreteDP(REWARDS, ROWS, 0.95, [0, 0, 1], [0, 1, 0])
        ),
        lambda: spe.MDP.from_function(step, "a", **OPTIONS),
    ],
)
def test_every_way_in(build):
    mdp = build()
    best = spe.solve(mdp)
    np.testing.assert_allclose(best.values, BEST)
    assert best.policy.tolist() == mdp.greedy(best.values).tolist() == [0, 0]


@pytest.mark.parametrize(
    "policy",
    [
        [1, 0],
        ["go", "wait"],
        {"b": 0, "a": "go"},
        pd.Series({"b": "wait", "a": "go"}),
        pd.DataFrame({"state": ["b", "a"], "action": ["wait", "go"]}),
        pd.DataFrame({"action": ["wait", "go"]}, ["b", "a"]),
    ],
)
def test_every_form_of_policy(policy):
    np.testing.assert_allclose(spe.evaluate(NAMED.chain(policy)).values, [-9, -20])


@pytest.mark.parametrize(
    "shares",
    [
        [0.25, 0.75, 1],
        [[0.25, 0.75], [1, 0]],
        pd.DataFrame({"go": [0, 0.75], "wait": [1, 0.25]}, ["b", "a"]),
    ],
)
@pytest.mark.parametrize("mdp", [NAMED, spe.MDP.from_function(step, "a", **OPTIONS)])
def test_a_random_policy_and_its_action_values(mdp, shares):
    values = spe.evaluate(mdp.chain(probabilities=shares)).values
    np.testing.assert_allclose(values, [(8.75 - 0.95 * 0.875 * 20) / (1 - 0.95 * 0.125), -20])
    by_pair = spe.evaluate(mdp.pair_chain(probabilities=shares)).values
    np.testing.assert_allclose(by_pair, mdp.action_values(values))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: NAMED.chain([0, 1]), "state 'b' has no action 'go'. Its actions are 'wait'"),
        (lambda: NAMED.chain([-1, 0]), "has no action -1"),
        (lambda: NAMED.chain(["fly", "wait"]), "no action 'fly'"),
        (lambda: NAMED.chain(pd.Series(["go", "wait", "wait"], ["a", "a", "b"])), "'a' twice"),
        (lambda: NAMED.chain(__file__), "pandas.read_csv"),
        (lambda: NAMED.chain(pd.DataFrame({"state": ["a", "a"], "action": "go"})), "'a' twice"),
        (lambda: NAMED.chain(pd.DataFrame({"go": [1, 0], "wait": [0, 1]})), "probabilities="),
        (lambda: NAMED.chain([0.5, 0.5]), "probabilities="),
        (lambda: NAMED.chain(probabilities=np.full((2, 2), 0.5)), "state 'b' has no action 'go'"),
        (lambda: NAMED.chain(probabilities=[0.5, 0.6, 1]), "do not sum to 1 at state 'a'"),
        (lambda: NAMED.replace(cost=[1, np.nan, 1]), "reward of state 'a' under action 'go'"),
        (lambda: spe.MDP(ROWS, state_of_row=[0, 0, 0]), "no action at state 1"),
        (lambda: spe.MDP(ROWS, state_of_row=[0, 0, 2]), "between 0 and 1"),
        (lambda: spe.MDP(ROWS, state_of_row=[0, 0, 1], action_of_row=[0, 0, 0]), "two rows"),
        (lambda: spe.MDP(2 * ROWS, state_of_row=[0, 0, 1]), "state 0 under action 0"),
        (lambda: spe.MDP.from_matrices(Q), "from_array"),
        (lambda: spe.MDP.from_array(np.ones((2, 3, 3)), axes="state action next"), "not fit"),
        (lambda: spe.Chain.from_function(lambda n: [(n + 1, 1)], 0, max_states=50), "max_states"),
        (lambda: spe.Chain.from_function(lambda n: [([n], 1)], 0), "hashable"),
        (lambda: spe.Chain.from_function(lambda n: [(n, 2), (n, -1)], 0), "negative"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(spe.ModelError, match=message):
        call()


def test_a_queue_from_a_function_of_rates():
    def events(n):
        return [(min(n + 1, 60), 1.0, 3.0), (max(n - 1, 0), 2.0)]

    chain = spe.Chain.from_function(events, 0, rates=True, cost=lambda n: n)
    np.testing.assert_allclose(spe.average_cost(chain).gain, 1 + 3)
    assert chain.coordinates.ravel().tolist() == list(chain.state_names)


def test_whole_numbers_as_actions_keep_their_values():
    mdp = spe.MDP.from_function(lambda n: {k: [(n - k, 1, 1)] for k in (5, 1) if k <= n}, 6)
    best = spe.solve(mdp)
    assert (best.values[mdp.index(6)], best.policy[mdp.index(5)]) == (pytest.approx(2), 5)
