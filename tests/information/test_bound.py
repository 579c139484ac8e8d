import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import log_softmax, logsumexp

from skcompo.information._bound import Evidence, balanced_pair_accuracy, calibrate, evaluate


def overconfident(seed, n_inputs=4):
    generator = np.random.default_rng(seed)
    codes = generator.integers(n_inputs, size=900)
    response = codes + generator.normal(size=len(codes))
    scores = -1.5 * (response - np.arange(n_inputs)[:, None]) ** 2 + generator.normal(
        size=(n_inputs, 1)
    )
    return scores, codes


def naive_means(scores, codes, parameters):
    posterior = log_softmax(parameters[-1] * scores + parameters[:-1, None], axis=0)
    return np.array([posterior[x, codes == x].mean() for x in range(len(scores))])


@pytest.mark.parametrize("seed", range(3))
def test_calibration_matches_a_general_optimiser(seed):
    scores, codes = overconfident(seed)
    evidence, p = Evidence.gather(scores, codes), np.array([0.1, 0.2, 0.3, 0.4])
    start = np.r_[np.zeros(4), 0.3]
    fixed = minimize(lambda t: -p @ (naive_means(scores, codes, t) - np.log(p)), start)
    free = minimize(lambda t: -logsumexp(naive_means(scores, codes, t)), fixed.x)
    given = calibrate(evidence, p)
    assert given.value == pytest.approx(-fixed.fun, abs=1e-7)
    assert given.temperature == pytest.approx(1 / 3, abs=0.05)
    assert evaluate(evidence, given)[0] == pytest.approx(given.value, abs=1e-10)
    assert calibrate(evidence, None, given).value == pytest.approx(-free.fun, abs=1e-4)


def test_scores_that_mislead_give_no_information():
    scores, codes = overconfident(0)
    result = calibrate(Evidence.gather(-scores, codes), np.full(4, 0.25))
    assert result.temperature == 0
    assert result.value == pytest.approx(0, abs=1e-7)


def test_the_standard_error_is_the_spread_between_studies():
    calibration = calibrate(Evidence.gather(*overconfident(0)), np.full(4, 0.25))
    scores, codes = overconfident(0)
    generator = np.random.default_rng(0)
    draws = (generator.integers(len(codes), size=len(codes)) for _ in range(300))
    values, errors = np.transpose(
        [evaluate(Evidence.gather(scores[:, rows], codes[rows]), calibration) for rows in draws]
    )
    assert errors.mean() == pytest.approx(values.std(), rel=0.12)


def test_copies_within_a_unit_do_not_shrink_the_error():
    scores, codes = overconfident(1)
    once = Evidence.gather(scores, codes)
    rows = np.tile(np.arange(len(codes)), 3)
    thrice = Evidence.gather(scores[:, rows], codes[rows], units=rows)
    calibration = calibrate(once, np.full(4, 0.25))
    assert_allclose(evaluate(thrice, calibration), evaluate(once, calibration))


def test_a_tie_counts_as_half():
    scores = np.array([[1.0, 0, 0, 0], [0, 0, 0, 1]])
    evidence = Evidence.gather(scores, np.array([0, 0, 1, 1]))
    assert balanced_pair_accuracy(evidence, calibrate(evidence, np.full(2, 0.5)))[0, 1] == 0.75
