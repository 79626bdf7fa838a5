import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.linalg import spsolve

import sparsepe as spe
from sparsepe.gallery import chains

BUILDERS = [getattr(chains, name) for name in spe.gallery.__all__ if hasattr(chains, name)]
DISCOUNTED = [build for build in BUILDERS if build is not chains.gamblers_ruin]


@pytest.mark.parametrize("build", DISCOUNTED)
def test_values_agree_with_scipy(build):
    chain = build(2_500)
    assert chain.coordinates.shape[0] == chain.n_states == pytest.approx(2_500, rel=0.2)
    A = sp.eye_array(chain.n_states) - chain.discount * chain.transitions
    expected = spsolve(A.tocsc(), chain.cost)
    result = spe.evaluate(chain)
    assert np.abs(result.values - expected).max() <= result.error_bound + 1e-10 * expected.max()


@pytest.mark.parametrize("build", DISCOUNTED)
def test_renumbering_changes_no_answer(build):
    chain = build(50_000)
    order = np.random.default_rng(0).permutation(chain.n_states)
    mixed = spe.Chain(
        chain.transitions[order][:, order], chain.cost[order], discount=chain.discount
    )
    first, second = spe.evaluate(chain), spe.evaluate(mixed)
    assert (
        np.abs(first.values[order] - second.values).max() <= first.error_bound + second.error_bound
    )
    law = spe.stationary_distribution(mixed, np.ones(len(order), bool))
    assert law.probabilities @ mixed.cost == pytest.approx(
        spe.average_cost(chain).gain.mean(), abs=1e-5
    )


def test_a_size_past_the_limit_is_refused_at_once():
    with pytest.raises(spe.ModelError, match="GB"):
        spe.gallery.tandem_queue(10**12)
