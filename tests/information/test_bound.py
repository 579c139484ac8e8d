import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import log_softmax, logsumexp

from skcompo.information._bound import ScoredCells, balanced_pair_accuracy, calibrate, evaluate
from skcompo.information._maximisation import Bound, maximise_bound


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
    scored, p = ScoredCells.weigh(scores, codes), np.array([0.1, 0.2, 0.3, 0.4])
    start = np.r_[np.zeros(4), 0.3]
    fixed = minimize(lambda t: -p @ (naive_means(scores, codes, t) - np.log(p)), start)
    free = minimize(lambda t: -logsumexp(naive_means(scores, codes, t)), fixed.x)
    given = calibrate(scored, p)
    assert given.value == pytest.approx(-fixed.fun, abs=1e-7)
    assert given.temperature == pytest.approx(1 / 3, abs=0.05)
    assert evaluate(scored, given)[0] == pytest.approx(given.value, abs=1e-10)
    assert calibrate(scored, None, given).value == pytest.approx(-free.fun, abs=1e-4)


def test_scores_that_mislead_give_no_information():
    scores, codes = overconfident(0)
    result = calibrate(ScoredCells.weigh(-scores, codes), np.full(4, 0.25))
    assert result.temperature == 0
    assert result.value == pytest.approx(0, abs=1e-7)


def test_the_standard_error_is_the_spread_between_studies():
    calibration = calibrate(ScoredCells.weigh(*overconfident(0)), np.full(4, 0.25))
    scores, codes = overconfident(0)
    generator = np.random.default_rng(0)
    draws = (generator.integers(len(codes), size=len(codes)) for _ in range(300))
    values, errors = np.transpose(
        [evaluate(ScoredCells.weigh(scores[:, rows], codes[rows]), calibration) for rows in draws]
    )
    assert errors.mean() == pytest.approx(values.std(), rel=0.12)


def test_copies_within_a_unit_do_not_shrink_the_error():
    scores, codes = overconfident(1)
    once = ScoredCells.weigh(scores, codes)
    rows = np.tile(np.arange(len(codes)), 3)
    thrice = ScoredCells.weigh(scores[:, rows], codes[rows], units=rows)
    calibration = calibrate(once, np.full(4, 0.25))
    assert_allclose(evaluate(thrice, calibration), evaluate(once, calibration))


def test_a_tie_counts_as_half():
    scores = np.array([[1.0, 0, 0, 0], [0, 0, 0, 1]])
    scored = ScoredCells.weigh(scores, np.array([0, 0, 1, 1]))
    assert balanced_pair_accuracy(scored, calibrate(scored, np.full(2, 0.5)))[0, 1] == 0.75


def test_pooled_weights_match_a_general_optimiser_and_are_not_negative():
    good, codes = overconfident(0)
    noise = np.random.default_rng(1).normal(size=good.shape)
    sets, p = np.array([good + 2 * noise, good - noise, -good]), np.full(4, 0.25)

    def loss(parameters):
        pooled = np.tensordot(parameters[4:], sets, 1)
        return -p @ (naive_means(pooled, codes, np.r_[parameters[:4], 1]) - np.log(p))

    start = np.r_[np.zeros(4), 0.1, 0.1, 0.1]
    # The third set is a mixture of the others with negative weights, so it is left out here.
    expected = minimize(loss, start, bounds=[(None, None)] * 4 + [(0, None)] * 2 + [(0, 0)])
    bound = Bound(sets[None], ScoredCells.weigh(good, codes).weights, p)
    found = maximise_bound(bound, start[None], tol=1e-10)
    assert found.values[0] == pytest.approx(-expected.fun, abs=1e-6)
    assert found.parameters[0, 4:].min() >= 0


def test_wells_of_identical_cells_count_as_one_cell_each():
    scores, codes = overconfident(1)
    rows = np.tile(np.arange(len(codes)), 5)
    counts = ScoredCells.weigh(scores[:, rows], codes[rows], units=rows).effective_counts()
    assert_allclose(counts, np.bincount(codes), rtol=0.01)
