import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import sparsepe as spe
from sparsepe import Sampling, Trajectories
from sparsepe.simulation.sampler import pick


def test_frequencies_and_lengths_follow_their_laws():
    law = np.random.default_rng(0).dirichlet(np.ones(30) * 5)
    paths = spe.simulate(
        spe.Chain(np.tile(law, (30, 1))), Sampling(length=[0.2, 0, 0.8]), blocks=50_000, seed=0
    )
    assert stats.chisquare(np.bincount(paths.next_state), law * len(paths)).pvalue > 1e-3
    assert np.bincount(np.diff(paths.starts)) / 50_000 == pytest.approx([0, 0.2, 0, 0.8], abs=0.01)


def test_rounded_rows_never_lead_to_a_state_that_does_not_exist():
    sums = np.cumsum(np.float32([0.7, 0.2, 0.1]), dtype=float)
    assert pick(sums, 0, 3, 0.999999999) == 2


def test_a_seed_gives_the_same_paths_on_any_number_of_threads():
    code = (
        "import sparsepe as s, zlib; c = s.gallery.gamblers_ruin(40)\n"
        "print(zlib.crc32(s.simulate(c, s.Sampling(length=300), blocks=3000, seed=5).next_state))"
    )
    printed = {
        subprocess.check_output(
            [sys.executable, "-c", code], env=os.environ | {"NUMBA_NUM_THREADS": count}
        )
        for count in "13"
    }
    assert len(printed) == 1


def test_episodes_end_or_are_cut_short_or_go_on():
    chain = spe.Chain([[0, 1, 0], [0, 0, 1], [0, 0, 1]], [5, 7, 0], terminal=[2], start=0)
    paths = spe.simulate(chain, Sampling(length=1, restart=0), blocks=3)
    assert (paths.state.tolist(), paths.cost.tolist()) == ([0, 1, 0], [5, 7, 5])
    assert paths.terminated.tolist() == [False, True, False]


def test_a_behaviour_that_cannot_follow_the_target_is_refused(datasets):
    chain = spe.Chain(np.full((2, 2), 0.5), state_names=["up", "down"])
    with pytest.raises(spe.ModelError, match="from state 'up' to state 'down'"):
        spe.simulate(chain, Sampling(behavior=np.eye(2)), blocks=1)
    mdp = spe.read(datasets / "maintenance.csv")
    plan = Sampling(
        behavior=["run", "run", "run", "replace"], policy=["run", "service", "run", "replace"]
    )
    with pytest.raises(spe.ModelError, match="'worn' under action 'service'"):
        spe.simulate(mdp, plan, blocks=1)


def test_interleaved_episodes_are_sorted_and_broken_ones_refused():
    paths = Trajectories.from_transitions(
        list("axby"), list("bycz"), [1, 2, 3, 4], episode=[1, 2, 1, 2]
    )
    assert paths.to_frame()["next_state"].tolist() == list("bcyz")
    with pytest.raises(spe.ModelError, match="transition 1, the episode goes on"):
        Trajectories.from_transitions([0, 5], [1, 6], episode=[0, 0])


def test_clock_readings_become_holding_times():
    held, state = np.random.default_rng(0).exponential(size=20), np.arange(21)
    for time, known in (
        (held, slice(None)),
        (5 + held.cumsum(), slice(1, None)),
        (held.cumsum() - held, slice(-1)),
    ):
        paths = Trajectories.from_transitions(state[:-1], state[1:], time=time)
        assert paths.time[known] == pytest.approx(held[known])


def test_a_step_function_with_named_states_needs_no_model():
    def step(state, rng):
        return (state[0] - 1, "left"), 2.0, state[0] == 1

    paths = Trajectories.from_function(step, (3, "left"), episodes=40, length=9, seed=0)
    fit = spe.LSTD(lambda names: names[:, 0].astype(float), discount=1.0).fit(paths)
    assert fit.interval((3, "left")) == pytest.approx((6, 6))


@pytest.mark.parametrize(
    "text",
    [
        "episode,state,next_state,cost,terminated\n1,a,b,1.5,false\n1,b,c,2,TRUE\n2,a,a,1.5,\n",
        "Log\nRun;From;To;Cost;Done\n7;a;b;1,5;0\n9;a;a;1,5;0\n7;b;c;2;1\n",
        "episode,state,cost,terminated\n1,a,1.5,0\n1,b,2,0\n1,c,,1\n2,a,1.5,0\n2,a,,0\n",
    ],
)
def test_logs_as_people_save_them(tmp_path, text):
    (tmp_path / "log.csv").write_text(text)
    frame = spe.read_log(tmp_path / "log.csv").to_frame()
    assert frame.to_numpy().tolist() == [
        [0, "a", "b", 1.5, False],
        [0, "b", "c", 2, True],
        [1, "a", "a", 1.5, False],
    ]
    pd.testing.assert_frame_equal(spe.read_log(frame).to_frame(), frame)


def test_a_state_may_span_columns():
    frame = pd.DataFrame({"x": [0, 1], "y": [2, 2], "next_x": [1, 0], "next_y": [2, 3]})
    chain = spe.gallery.tandem_queue(100)
    assert spe.read_log(frame, model=chain).next_state.tolist() == [12, 3]
    assert spe.read_log(
        frame[["x", "y"]], columns={"state": ["x", "y"]}, model=chain
    ).state.tolist() == [2]
