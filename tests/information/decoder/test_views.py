"""The views, alone and pooled, against codes whose capacity is known."""

import numpy as np
import pandas as pd
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import SelectKBest
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import FunctionTransformer

from benchmarks.capacity_channels import CHANNELS, bump
from skcompo import ChannelCapacity
from skcompo.datasets import make_dose_response
from skcompo.information import (
    ColumnBasis,
    DwellTimes,
    GaussianPerInput,
    LaggedCovariances,
    Logarithms,
    ResponseClassifier,
    ShiftedTemplates,
    Spectrum,
    default_views,
)
from tests.information.studies import shifted


@pytest.mark.parametrize("name", CHANNELS)
def test_the_default_finds_codes_in_cells_that_are_out_of_step(name):
    model, truth = ChannelCapacity().fit(*CHANNELS[name].draw(500, seed=0)), CHANNELS[name].capacity
    assert 0.85 * truth < model.capacity_ < truth + 2 * model.capacity_se_


def test_a_few_errors_of_segmentation_hide_little():
    channel = CHANNELS["gap between two pulses"]
    X, y = channel.draw(200, seed=0)
    X[np.random.default_rng(0).random(X.shape) < 0.002] = 50
    assert ChannelCapacity().fit(X, y).capacity_ > 0.85 * channel.capacity


def test_the_estimate_holds_for_fresh_cells():
    channel = CHANNELS["rate of decay"]
    model = ChannelCapacity().fit(*channel.draw(300, seed=0))
    fresh = model.score(*channel.draw(2000, seed=1))
    assert fresh == pytest.approx(model.mutual_information_, abs=2 * model.mutual_information_se_)


@pytest.mark.parametrize("shape", [(40,), (20, 2)])
@pytest.mark.parametrize("walks", [False, True])
def test_noise_and_random_walks_carry_nothing(shape, walks):
    y, capacities = np.arange(400) % 4, []
    for seed in range(4):
        X = np.random.default_rng(seed).normal(size=(400, *shape))
        capacities.append(ChannelCapacity().fit(X.cumsum(axis=1) if walks else X, y).capacity_)
    assert np.mean(capacities) < 0.02


def test_columns_that_are_no_series_lose_nothing():
    X, y = shifted(300, 3, 12)
    X[:, 5] = np.exp(X[:, 5] + y)
    X *= 10.0 ** np.arange(-6, 6)
    columns_only = ChannelCapacity(ResponseClassifier(default_views()[:7])).fit(X, y)
    model = ChannelCapacity().fit(X, y)
    assert model.capacity_ == columns_only.capacity_
    assert model.estimator_.columns_.tolist() == [0, 5]


def test_the_contributions_add_up_and_name_the_view_that_sees_the_code():
    X, y = CHANNELS["direction of a sawtooth"].draw(200, seed=0)
    model = ChannelCapacity().fit(X, y)
    bits, weights = model.estimator_.view_contributions_, model.estimator_.view_weights_
    assert set(bits) == set(weights) == set(dict(default_views()))
    assert next(iter(bits)) == "templates"
    assert sum(bits.values()) == pytest.approx(model.mutual_information_, abs=0.01)
    assert bits["linear"] == weights["linear"] == 0 < weights["templates"]


def test_views_that_see_different_things_are_pooled():
    y = np.arange(1200) % 4
    X = np.random.default_rng(0).normal(np.c_[4 * (y % 2), 4 * (y // 2)])
    views = [(f"column {k}", FunctionTransformer(lambda X, k=k: X[:, [k]])) for k in (0, 1)]
    pooled = ChannelCapacity(ResponseClassifier(views)).fit(X, y)
    assert pooled.capacity_ == pytest.approx(ChannelCapacity().fit(X, y).capacity_, abs=0.01)
    bits = list(pooled.estimator_.view_contributions_.values())
    assert bits == pytest.approx([0.913, 0.913], abs=0.05)  # Two normals 4 SD apart, by quadrature.


@pytest.mark.parametrize(
    "view", [FunctionTransformer(lambda X: np.sin(12 * X[:, :1])), KNeighborsClassifier(15)]
)
def test_the_list_can_be_extended_with_a_transformer_or_a_classifier(view):
    X = np.random.default_rng(0).uniform(0, 12, (1500, 1))
    y = np.sin(12 * X[:, 0]) > 0
    model = ChannelCapacity(ResponseClassifier([*default_views(), view])).fit(X, y)
    assert next(iter(model.estimator_.view_contributions_)) == type(view).__name__
    assert model.capacity_ > 0.7 > 0.2 > ChannelCapacity().fit(X, y).capacity_
    assert model.score(X, y) > 0.7


@pytest.mark.parametrize("view", [SelectKBest(k=10), PCA(5), ColumnBasis(screen=True)])
def test_a_view_never_sees_the_labels_of_its_test_cells(view):
    model = ChannelCapacity(ResponseClassifier([view])).fit(*shifted(50, 2, 2000, shift=0))
    assert model.capacity_ < 0.05


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"views": []}, "at least one view"),
        ({"views": [np.abs]}, "Wrap a plain function in FunctionTransformer"),
        ({"views": [("a", PCA()), ("a", PCA())]}, "Two views are called 'a'"),
        ({"views": [PCA()], "basis": "linear"}, "not both"),
        ({"views": [Spectrum()]}, "at least 8 frames"),
        ({"views": [FunctionTransformer(lambda X: X * np.nan)]}, "returned NaN"),
        ({"views": [FunctionTransformer(lambda X: X + 0j)]}, "must return real numbers"),
    ],
)
def test_bad_views(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ResponseClassifier(**options).fit(*shifted())


@pytest.mark.parametrize("view", dict(default_views()).values(), ids=dict(default_views()))
def test_each_view_is_an_ordinary_transformer(view):
    study = make_dose_response(30, family="pulse", random_state=0)
    X, y = np.exp(study.data), study.target
    before = X.copy()
    with pytest.raises(NotFittedError):
        clone(view).transform(X)
    features = clone(view).fit_transform(pd.DataFrame(X), y)
    assert_allclose(view.fit(X, y).transform(X[5:9]), features[5:9], atol=1e-9)
    assert np.isfinite(view.transform(np.array([[-1e100], [0], [1e100]]) * np.ones(13))).all()
    with pytest.raises(ValueError, match="Pass the same columns"):
        view.transform(X[:, 1:])
    np.testing.assert_array_equal(X, before)


def test_the_gaussian_view_has_the_normal_likelihood_ratio():
    laws = [multivariate_normal([0, 0], [[1, r], [r, 1]]) for r in (-0.8, 0.8)]
    X = np.vstack([law.rvs(20_000, random_state=k) for k, law in enumerate(laws)])
    view, new = GaussianPerInput().fit(X, np.repeat([0, 1], 20_000)), [[1, 1], [0.5, -1], [0, 0]]
    expected = laws[1].logpdf(new) - laws[0].logpdf(new)
    assert_allclose(np.diff(view.transform(new))[:, 0], expected, atol=0.1)


def test_a_template_recovers_a_shape_that_the_mean_blurs():
    generator = np.random.default_rng(0)
    onsets = generator.integers(8, 28, (300, 1))
    X = generator.normal(bump(onsets) + 0.5 * bump(onsets + 9), 0.2)
    (template,) = ShiftedTemplates().fit(X, np.zeros(300)).templates_[0] * X.std()
    around_peak = template[template.argmax() - 5 :][:20] - np.median(template[30:70])
    assert_allclose(around_peak, (bump(5) + 0.5 * bump(14))[:20], atol=0.12)


def test_covariances_peak_at_the_delay_between_two_markers():
    first = np.random.default_rng(0).normal(size=(200, 33))
    tracks = np.stack([first[:, 3:], first[:, :-3]], axis=2)
    by_lag = LaggedCovariances().fit_transform(tracks).mean(axis=0).reshape(-1, 2, 2)
    assert by_lag[:, 1, 0].argmax() == 3
    assert np.abs(by_lag[:, 0, 1]).max() < 0.1


def test_only_skewed_positive_columns_are_logged():
    normal = np.random.default_rng(0).normal(size=(500, 1))
    X = np.hstack([np.exp(normal), normal + 6, np.exp(normal) - 1])
    features = Logarithms().fit_transform(X)
    assert_allclose(features[:, 1:], X[:, 1:])
    assert np.median(np.abs(features[:, :1] - normal)) < 1e-12
    assert Logarithms().fit_transform(X[:, 1:]).shape == (500, 0)


def test_dwell_times_count_the_stretches_on_each_side():
    is_high = np.random.default_rng(0).random((50, 16)).cumsum(axis=1) % 5 > 2.5
    features = DwellTimes().fit_transform(3.0 * is_high - 7)
    expected = [
        sliding_window_view(state, length, axis=1).all(axis=2).sum(axis=1)
        for state in (is_high, ~is_high)
        for length in (1, 2, 3, 4, 6, 8)
    ]
    assert_allclose(features[:, :12], np.transpose(expected), atol=0.05)


def test_few_wells_seldom_make_a_view_look_useful():
    well, n_lucky = np.arange(360) // 30, 0
    for generator in map(np.random.default_rng, range(12)):
        drifts = generator.normal(0, 0.3, (12, 20)).cumsum(axis=1)
        model = ChannelCapacity().fit(generator.normal(drifts[well]), well % 4, well)
        n_lucky += model.estimator_.view_weights_["linear"] == 0
    assert n_lucky <= 2
