import numpy as np
import pytest
from scipy import integrate, stats

from benchmarks.nearest_neighbours import knn_capacity
from skcompo.datasets import make_dose_response


def test_the_truth_matches_quadrature():
    study = make_dose_response(1, family="normal")

    def divergence(dose, p):
        def integrand(y):
            mixture = p @ stats.norm.pdf(y, study.doses)
            return stats.norm.pdf(y, dose) * np.log2(stats.norm.pdf(y, dose) / mixture)

        return integrate.fixed_quad(np.vectorize(integrand), dose - 8, dose + 8, n=80)[0]

    uniform = np.mean([divergence(dose, np.full(5, 0.2)) for dose in study.doses])
    # At the optimum, no input diverges from the mixture by more than the capacity.
    largest = max(divergence(dose, study.optimal_input_distribution) for dose in study.doses)
    assert study.mutual_information == pytest.approx(uniform, abs=1e-4)
    assert study.capacity == pytest.approx(largest, abs=1e-4)
    assert study.pcd[0, 2] == pytest.approx(stats.norm.cdf(1), abs=1e-4)


def test_oscillations_match_the_error_rate_of_frequency_keying():
    study = make_dose_response(1, family="oscillation")
    assert study.pcd[0, 1] == pytest.approx(1 - np.exp(-(0.7**2) * 32 / 8) / 2, abs=1e-3)


@pytest.mark.parametrize("family", ["normal", "gamma", "exponential", "lognormal", "variance"])
def test_the_draws_have_the_stated_capacity(family):
    study = make_dose_response(3000, family=family, random_state=0)
    assert knn_capacity(study.data, study.target, k=50) == pytest.approx(study.capacity, abs=0.04)


def test_a_seed_repeats_and_noise_is_appended():
    one = make_dose_response(5, family="pulse", random_state=0)
    one.doses[:] = 0
    two = make_dose_response(5, family="pulse", n_noise_columns=2, random_state=0)
    assert two.data.shape == (30, len(two.times) + 2)
    np.testing.assert_array_equal(one.data, two.data[:, :-2])
    np.testing.assert_array_equal(two.target, two.doses.repeat(5))
    assert two.doses.any()


def test_an_unknown_family_lists_the_known_ones():
    with pytest.raises(ValueError, match="saturating"):
        make_dose_response(family="hill")
