import re

import numpy as np
import pandas as pd
import pytest

import sparsepe as spe
from planted_faults import FAULTS, Tandem, named, own_lstd
from sparsepe import Sampling, Trajectories, gallery


@pytest.fixture(scope="module")
def tandem():
    return Tandem(300)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_named_first(tandem, fault):
    verdict = tandem.verdict(0, fault, blocks=6_000)
    assert not verdict.passed
    assert named(verdict, fault), str(verdict)


@pytest.mark.parametrize("fault", [None, "true clock"])
def test_a_correct_simulator_passes_and_learns_what_could_hide(tandem, fault):
    verdict = tandem.verdict(0, fault, blocks=3_000)
    assert verdict.passed, str(verdict)
    assert 0.005 < verdict.detectable["frequency"] < 0.03


@pytest.mark.parametrize(
    "build", [gallery.random_chain, gallery.gamblers_ruin, gallery.inventory_control]
)
def test_false_alarms_are_rare_with_skewed_random_costs(build):
    model, failures = build(36), 0
    for seed in range(100):
        paths = spe.simulate(model, Sampling(length=20), blocks=100, seed=seed)
        noise = np.random.default_rng(seed).exponential(size=len(paths)) ** 2 / 2
        failures += not spe.validate(model, paths._with(cost=paths.cost * noise), level=0.05)
    assert failures <= 5


def test_a_fault_in_one_state_and_action_is_placed(datasets):
    mdp, frame = spe.read(datasets / "maintenance.csv"), pd.read_csv(datasets / "maintenance.csv")
    frame.loc[[5, 6], "probability"] = 0.85, 0.15
    log = spe.simulate(spe.read(frame), blocks=300, seed=0)
    assert spe.validate(mdp, log).findings[0].states == ("worn",)
    with pytest.raises(AssertionError, match="from state 'worn' under action 'service'"):
        spe.assert_valid(mdp, log)


@pytest.mark.parametrize(
    ("tilt", "extra", "noise", "words"),
    [
        (0.2, {}, 0, r"from state 7, .* 0\.5\d+ to 8 \(model: 0\.35\)"),
        (0, {4: 0.1}, 0, r"costs from state 4 differ from the model's by \+0\.1 in .* steps\.$"),
        (0, {4: 2.0}, 1, r"costs from state 4 differ from the model's by \+(1\.9|2\.0|2 )"),
        (0, {4: 0.1, 9: 0.1}, 0, r"from 2 of the states .* \+0\.1 .* as in state [49] and [49]\.$"),
    ],
)
def test_a_fault_in_few_states_is_one_finding_of_its_true_size(tilt, extra, noise, words):
    n, draw = 12, np.random.default_rng(0)
    moves = np.roll(np.eye(n), 1, axis=1)
    P = 0.35 * (moves + moves.T) + 0.3 * np.eye(n)
    faulty, cost = P.copy(), np.ones(n)
    faulty[7, [7, 8]] += -tilt, tilt
    cost[list(extra)] += list(extra.values())
    log = spe.simulate(spe.Chain(faulty, cost, discount=0.95), blocks=400, seed=0)
    paid = log.cost + noise * draw.normal(size=len(log))
    log = Trajectories.from_transitions(
        log.state, log.next_state, paid, episode=np.arange(len(log)) // 100
    )
    first, *rest = spe.validate(spe.Chain(P, 1, discount=0.95), log).findings
    assert re.search(words, first.message)
    assert all(set(each.states) <= set(first.states) for each in rest)


def test_unknown_states_and_false_ends_are_findings():
    chain = spe.Chain([[0.5, 0.5], [0, 1]], terminal=[1], state_names="ab")
    outside = Trajectories.from_transitions(["a", "a"], ["a", "z"])
    assert "'a' → 'z'" in spe.validate(chain, outside).findings[0].message
    early = Trajectories.from_transitions(["a"], ["a"], terminated=[True])
    assert "not terminal" in spe.validate(chain, early).findings[0].message


def test_a_missing_importance_ratio_is_caught():
    draw = np.random.default_rng(0)
    P, behavior = draw.dirichlet(np.ones(6) * 3, (2, 6))
    chain, features = spe.Chain(P, draw.normal(size=(6, 6)), discount=0.9), draw.normal(size=(6, 2))
    plan = Sampling(length=10, behavior=behavior)
    limit = spe.LSTD(features, discount=0.9).limit(chain, plan)
    logs = [spe.simulate(chain, plan, blocks=300, seed=seed) for seed in range(40)]
    for right in (True, False):
        pairs = [own_lstd(paths, features, 0.9, right) for paths in logs]
        assert spe.validate(limit, pairs).passed == right
        assert spe.validate(limit, [np.linalg.solve(*pair) for pair in pairs]).passed == right


def test_the_command(run, datasets, tmp_path):
    assert run("validate", datasets / "machine.csv", datasets / "machine_log.csv")[0] == 0
    wrong = (datasets / "machine_log.csv").read_text().replace("12.5", "15.5")
    (tmp_path / "log.csv").write_text(wrong)
    status, printed = run("validate", datasets / "machine.csv", tmp_path / "log.csv")
    assert (status, "'worn'" in printed) == (1, True)
