import numpy as np
import pytest

import dense_definitions as dense
import sparsepe as spe
from sparsepe import FeatureFamily, Horizon, RadialFeatures, Sampling, SoftMemberships
from sparsepe.simulation.checks.coefficients import hotelling

N = 9


def problem(seed, kind=RadialFeatures, total=False):
    draw = np.random.default_rng(seed)
    chain, points = dense.random_chain(draw, N, total=total), draw.random((N, 2))
    family = kind(points, draw.random((3, 2)), 0.3 + 0.3 * draw.random((3, 2) if seed % 2 else 3))
    mixing = draw.normal(size=(N, len(family.parameters))) / 3
    weights = FeatureFamily(
        lambda t, i: np.exp(mixing[i] @ t),
        family.parameters,
        derivative=lambda t, i, v: np.exp(mixing[i] @ t) * (mixing[i] @ v),
        second_derivative=lambda t, i, u, v: (
            np.exp(mixing[i] @ t) * (mixing[i] @ u) * (mixing[i] @ v)
        ),
    )
    return draw, chain, family, weights


def difference(of, family, direction, h=1e-4):
    at = [np.asarray(of(family.at(family.parameters + k * h * direction))) for k in (-2, -1, 1, 2)]
    return (at[0] - 8 * at[1] + 8 * at[2] - at[3]) / (12 * h)


def close(found, expected):
    return found == pytest.approx(expected, abs=1e-6 * np.abs(expected).max())


def cubic(values):
    return (values**3).sum(), 3 * values**2


OBJECTIVES = [
    {"known": ([1, 4, 5], [0.3, -1, 2])},
    {},
    {"objective": cubic},
    {"objective": "regression"},
]


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("seed", range(10))
def test_derivatives_agree_with_differences(seed, objective):
    draw, chain, family, weights = problem(
        seed, SoftMemberships if seed % 3 == 0 else RadialFeatures, total=seed == 7
    )
    horizon, A = dense.random_horizon(draw, chain, seed % 5)
    options = {"horizon": horizon, "weights": weights if seed < 8 else draw.random(N), **objective}
    (u, v), found = (
        draw.normal(size=(2, len(family.parameters))),
        spe.differentiate(chain, family, **options),
    )

    def at(moved):
        return spe.differentiate(chain, moved, **options)

    slope = difference(lambda f: at(f).objective, family, u)
    assert close(found.gradient @ u, slope)
    assert close(found.along(u), slope)
    if objective.get("objective") != "regression":
        xi = weights(np.arange(N))[:, 0] if seed < 8 else options["weights"]
        assert found.values == pytest.approx(dense.projected(chain, A, np.asarray(family), xi))
        assert close(
            u @ found.coefficient_derivatives, difference(lambda f: at(f).coefficients, family, u)
        )
        assert close(found.values_along(u), difference(lambda f: at(f).values, family, u))
        assert close(
            found.values_along(u, v), difference(lambda f: at(f).values_along(u), family, v)
        )
    if "known" in objective and seed < 2:
        assert close(found.hessian @ v, difference(lambda f: at(f).gradient, family, v))


def test_a_soft_aggregation_can_be_tuned():
    draw, chain, family, weights = problem(0, SoftMemberships)
    options, u = {"aggregated": True, "weights": weights, "objective": cubic}, draw.normal(size=9)
    found = spe.differentiate(chain, family, **options)
    scheme = spe.Aggregation(np.asarray(family))
    assert found.values == pytest.approx(
        spe.aggregate(chain, scheme, weights=weights(np.arange(N))).values
    )
    slope = difference(lambda f: spe.differentiate(chain, f, **options).objective, family, u)
    assert close(np.array([found.gradient @ u, found.along(u)]), np.array([slope, slope]))


@pytest.mark.parametrize("smoothing", [0, 0.2])
@pytest.mark.parametrize("objective", OBJECTIVES[:3])
@pytest.mark.parametrize("seed", range(4))
def test_stopping_derivatives(seed, objective, smoothing):
    draw, chain, family, _ = problem(seed)
    stopping = spe.StoppingProblem(chain, draw.normal(size=N) / 2, maximize=seed % 2)
    u, v = draw.normal(size=(2, len(family.parameters)))

    def at(moved):
        return spe.differentiate(
            stopping, moved, weights="stationary", smoothing=smoothing, **objective
        )

    assert close(at(family).gradient @ u, difference(lambda f: at(f).objective, family, u, 1e-5))
    assert close(
        at(family).values_along(u, v), difference(lambda f: at(f).values_along(u), family, v, 1e-5)
    )


def one_sided(of, family, direction, h=1e-5):
    at = [np.asarray(of(family.at(family.parameters + k * h * direction))) for k in range(3)]
    return (4 * at[1] - at[2] - 3 * at[0]) / (2 * h)


@pytest.mark.parametrize("seed", range(25))
def test_semiderivatives_at_forced_ties(seed):
    draw, chain, family, _ = problem(seed)
    stop, u = draw.normal(size=N) / 2, draw.normal(size=len(family.parameters))
    stop[[2, 5]] = np.inf
    stop[[2, 5]] = spe.differentiate(
        spe.StoppingProblem(chain, stop), family, weights="stationary"
    ).values[[2, 5]]

    def at(moved):
        return spe.differentiate(spe.StoppingProblem(chain, stop), moved, weights="stationary")

    with pytest.raises(spe.ModelError, match="ties at states 2 and 5"):
        at(family).gradient  # noqa: B018
    for direction in (u, -u):
        assert close(
            at(family).values_along(direction), one_sided(lambda f: at(f).values, family, direction)
        )
        assert close(
            at(family).along(direction), one_sided(lambda f: at(f).objective, family, direction)
        )
    assert not close(at(family).values_along(u), -at(family).values_along(-u))


@pytest.mark.parametrize("objective", ["bellman_error", "regression"])
def test_features_with_kinks(objective):
    chain = dense.random_chain(np.random.default_rng(0), N)

    def derivative(t, i, v):
        return np.where(i[:, None] == t, np.abs(v), -np.sign(i[:, None] - t) * v)

    family = FeatureFamily(
        lambda t, i: np.abs(i[:, None] - t), [2.0, 6.5], derivative=derivative, one_sided=True
    )
    found = spe.differentiate(chain, family, objective=objective)
    for u in np.array([[1.0, 0.5], [-1, 0.5]]):
        assert close(
            found.along(u),
            one_sided(
                lambda f: spe.differentiate(chain, f, objective=objective).objective, family, u
            ),
        )
    with pytest.raises(spe.ModelError, match="parameter 0 is at a kink"):
        found.gradient  # noqa: B018


def test_the_checker():
    for seed, kind in ((0, RadialFeatures), (1, SoftMemberships)):
        assert problem(seed, kind)[2].check(range(N)) < 1e-6
    wrong = FeatureFamily(
        lambda t, i: np.outer(i, t**2),
        [1, 2],
        derivative=lambda t, i, v: np.outer(i, t * v * [2, 1]),
    )
    with pytest.raises(spe.ModelError, match="derivative in parameter 1"):
        wrong.check(range(5))


EXAMPLES = {
    "1": {"horizon": Horizon.geometric(0.6), **OBJECTIVES[0]},
    "2": {"horizon": Horizon.geometric(0.6)},
    "4": {"horizon": Horizon.geometric(0.6), "weights": True},
    "5": {"stop_cost": True, **OBJECTIVES[0]},
    "6": {"stop_cost": True},
    "7": {"stop_cost": True, "smoothing": 0.2},
    "IV": {"objective": "regression"},
}


@pytest.mark.parametrize("name", EXAMPLES)
def test_sampled_derivatives_tend_to_the_exact_ones(name):
    draw, chain, family, weights = problem(4)
    chain, options = (
        chain.replace(cost=draw.normal(size=(N, N)), discount=0.7),
        dict(EXAMPLES[name]),
    )
    behavior = 0.7 * chain.transitions.toarray() + 0.3 / N if name == "4" else None
    plan = Sampling(length=30, behavior=behavior, successors=2)
    limit = spe.LSTD(family, discount=0.7, lam=0.6 * ("horizon" in options)).limit(chain, plan)
    exact, source = options | {"weights": limit.weights, "horizon": limit.horizon}, chain
    if name == "4":
        ratio = limit.weights / weights(np.arange(N))[:, 0]
        exact["weights"] = options["weights"] = FeatureFamily(
            lambda t, i: ratio[i] * weights.at(t)(i)[:, 0], family.parameters
        )
    if "horizon" not in options:
        del exact["horizon"]
    if exact.pop("stop_cost", False):
        options["stop_cost"] = np.where(np.arange(N) % 3, 5.0, -1.0)
        source = spe.StoppingProblem(chain, options["stop_cost"])
    u, v = draw.normal(size=(2, 9))

    def numbers(found):
        if name == "IV":
            return found.gradient[:5]
        return np.r_[
            found.gradient[:3], u @ found.coefficient_derivatives, found.values_along(u, v)[:2]
        ]

    expected = spe.differentiate(source, family, **exact)
    logs = [spe.simulate(chain, plan, blocks=500, seed=seed) for seed in range(40)]
    errors = np.array(
        [numbers(spe.differentiate(log, family, discount=0.7, **options)) for log in logs]
    ) - numbers(expected)
    assert hotelling(errors / errors.std(axis=0), 0) > 1e-3
    if name != "IV":
        streams = [[log._episodes(k, k + 125) for k in range(0, 500, 125)] for log in logs]
        online = [spe.differentiate(parts, family, discount=0.7, **options) for parts in streams]
        errors = np.array([np.r_[o.gradient[:3], u @ o.coefficient_derivatives] for o in online])
        errors -= numbers(expected)[:6]
        assert hotelling(errors / errors.std(axis=0), 0) > 1e-3


def test_one_successor_is_not_enough_for_the_bellman_error():
    _, chain, family, _ = problem(0)
    with pytest.raises(spe.ModelError, match="two independent successors"):
        spe.differentiate(spe.simulate(chain, blocks=10, seed=0), family, discount=0.9)
