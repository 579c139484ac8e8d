import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import solve_ivp

from skcompo.datasets import make_lotka_volterra


def test_without_noise_it_solves_the_equations():
    alpha = np.array([[1, 0.5, 0.2, 0.5], [0.9, 1.2, 0.5, 0], [0.5, -0.1, 1, 0.5], [0.5, 0, 0, 1]])
    growth, capacity = np.array([1, 2, 0.5, 1]), np.array([2, 1, 3, 0.5])
    community = make_lotka_volterra(
        12,
        4,
        competition=alpha,
        growth_rate=growth,
        carrying_capacity=capacity,
        noise=0,
        time_step=1e-5,
        thinning=100_000,
        burn_in=0,
    )
    exact = solve_ivp(
        lambda t, x: growth * x * (1 - alpha @ x / capacity),
        (0, 12),
        np.ones(4),
        t_eval=community.times,
        rtol=1e-9,
        atol=1e-15,
    )
    assert_allclose(community.abundances, exact.y.T, rtol=2e-4, atol=1e-9)
    assert_allclose(community.data, exact.y.T / exact.y.sum(axis=0)[:, None], rtol=2e-4, atol=1e-9)


def test_follows_the_published_recipe_step_by_step():
    community = make_lotka_volterra(
        300, competition=4.0, noise=0.05, thinning=100, burn_in=50, random_state=1
    )
    alpha = np.where(np.eye(3), 1, 4.0)
    state, path = np.ones(3), []
    for shock in 0.05 * np.random.default_rng(1).standard_normal((45_000, 3)):
        state = np.maximum(state + 0.001 * state * (1 - alpha @ state) + shock, 0)
        path.append(state)
    steps = np.flatnonzero(np.min(path, axis=1) > 0)[50::100][:300]
    assert steps[-1] > 33_000  # Many steps were dropped.
    assert_allclose(community.abundances, np.array(path)[steps], atol=1e-9)
    assert_allclose(community.times, (steps + 1) * 0.001)


@pytest.mark.parametrize("competition", [0.6, 1.2, 4.0])
def test_spread_matches_the_reference_tables(competition, read_table):
    reference = read_table(f"lotka_volterra_{competition}").to_numpy()
    simulated = make_lotka_volterra(competition=competition, random_state=0).data
    assert simulated.std() == pytest.approx(reference.std(), abs=0.012)


def test_many_species_stay_positive_and_repeat_with_the_seed():
    first, second = (
        make_lotka_volterra(5, 127, competition=4.0, burn_in=2000, random_state=3) for _ in range(2)
    )
    assert first.data.min() > 0
    assert_allclose(first.data.sum(axis=1), 1)
    assert_array_equal(first.data, second.data)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"competition": np.eye(4)}, r"n_species=3, competition .* shape \(3, 3\)"),
        ({"growth_rate": np.nan}, "growth_rate must be finite"),
        ({"carrying_capacity": [1, 0, 1]}, "carrying_capacity must be positive"),
        ({"competition": -2.0}, "without bound"),
        ({"n_species": 127, "competition": 4.0, "at_zero": "drop"}, "at_zero='reflect'"),
        ({"at_zero": "clip"}, "at_zero must be"),
    ],
)
def test_refuses_with_the_cause(options, message):
    with pytest.raises(ValueError, match=message):
        make_lotka_volterra(**options, random_state=0)
