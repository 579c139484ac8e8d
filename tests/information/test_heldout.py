"""The default method against known truths, and on the designs that fool the published one."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import AdaBoostClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Perceptron, RidgeClassifier
from sklearn.model_selection import GridSearchCV, GroupKFold, LeaveOneGroupOut, LeaveOneOut
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier

from skcompo import ChannelCapacity
from skcompo.datasets import make_dose_response
from skcompo.information import ResponseClassifier
from tests.information.studies import shifted, wells

# Two unit normals two apart, by quadrature.
BINARY_CAPACITY = 0.4859


@pytest.mark.parametrize(
    "classifier",
    [
        None,
        LogisticRegression(),
        RandomForestClassifier(10),
        DecisionTreeClassifier(),
        KNeighborsClassifier(),
    ],
    ids=repr,
)
def test_noise_carries_no_information(classifier):
    models = [ChannelCapacity(classifier).fit(*shifted(100, 8, 40, 0, seed)) for seed in range(4)]
    assert np.mean([model.capacity_ for model in models]) < 0.02
    assert np.nanmean([model.pcd_ for model in models]) == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize("alpha", [0, 0.01, 2])
def test_folds_learn_nothing_of_their_test_cells_when_columns_outnumber_cells(alpha):
    model = ChannelCapacity(ResponseClassifier(basis="linear", alpha=alpha))
    assert model.fit(*shifted(50, 4, 2000, 0)).capacity_ < 0.03


def test_one_column_is_found_among_thousands():
    X, y = shifted(100, 2, 3000, 2)
    model = ChannelCapacity().fit(X, y)
    assert model.estimator_.columns_.tolist() == [0]
    assert model.capacity_ == pytest.approx(BINARY_CAPACITY, abs=0.12)


def test_known_channels_are_measured_closely():
    errors = []
    families = ["saturating", "normal", "gamma", "exponential", "lognormal", "variance", "pulse"]
    for family, n_noise_columns in [*((family, 0) for family in families), ("lognormal", 29)]:
        study = make_dose_response(
            2000, family=family, n_noise_columns=n_noise_columns, random_state=1
        )
        model = ChannelCapacity().fit(study.data, study.target)
        errors.append(abs(model.capacity_ - study.capacity))
        assert model.mutual_information_ == pytest.approx(study.mutual_information, abs=0.04)
        assert_allclose(model.pcd_, study.pcd, atol=0.03)
    assert max(errors) < 0.06
    assert np.mean(errors) < 0.025
    assert model.estimator_.columns_.tolist() == [0]


def test_a_spectrum_reveals_a_frequency_code():
    study = make_dose_response(2000, family="oscillation", random_state=0)
    spectrum = FunctionTransformer(lambda X: np.abs(np.fft.rfft(X)))
    model = ChannelCapacity(make_pipeline(spectrum, ResponseClassifier(basis="linear")))
    assert model.fit(study.data, study.target).capacity_ == pytest.approx(study.capacity, abs=0.06)


def test_many_small_inputs_are_not_overstated():
    # Thirty means from 0 to 2: the two ends alone reach the capacity.
    studies = (shifted(50, 30, 1, 2 / 29, seed) for seed in range(8))
    capacities = [
        ChannelCapacity(ResponseClassifier(basis="linear")).fit(*s).capacity_ for s in studies
    ]
    assert np.mean(capacities) == pytest.approx(BINARY_CAPACITY, abs=0.05)


@pytest.mark.parametrize(("n_inputs", "n_cells", "bias"), [(30, 50, 0.06), (12, 300, 0.025)])
def test_inputs_that_respond_alike_are_not_overstated(n_inputs, n_cells, bias):
    studies = (shifted(n_cells, n_inputs, 1, 0, seed) for seed in range(16))
    models = [ChannelCapacity().fit(X + 2 * (y % 2)[:, None], y) for X, y in studies]
    errors = np.array([model.capacity_ for model in models]) - BINARY_CAPACITY
    assert abs(errors.mean()) < bias
    assert np.mean(np.abs(errors) < [1.96 * model.capacity_se_ for model in models]) > 0.8


def test_noise_gives_no_reason_to_leave_the_plain_model():
    chosen = [ChannelCapacity().fit(*shifted(50, 2, 10, 0, seed)).estimator_ for seed in range(30)]
    assert (
        sum((each.basis_, each.alpha_, len(each.columns_)) == ("linear", 2, 10) for each in chosen)
        >= 26
    )


@pytest.mark.parametrize("classifier", [LinearSVC(), RidgeClassifier(), SVC()], ids=repr)
@pytest.mark.parametrize("n_inputs", [2, 3])
def test_a_decision_function_is_enough(classifier, n_inputs):
    X, y = shifted(200, n_inputs, 1, 2)
    best = ChannelCapacity().fit(X, y).capacity_
    assert 0.75 * best < ChannelCapacity(classifier).fit(X, y).capacity_ < best + 0.03


def test_large_margins_keep_their_order():
    X, y = shifted(300, 2, 1, 2)
    capacities = [ChannelCapacity(Perceptron(eta0=rate)).fit(X, y).capacity_ for rate in (1e2, 1e6)]
    assert capacities[0] == pytest.approx(capacities[1], abs=1e-6)
    assert capacities[0] > 0.2


def test_wells_carry_nothing_once_they_are_kept_whole():
    studies = [wells(seed=seed) for seed in range(8)]
    assert np.mean([ChannelCapacity().fit(X, y).capacity_ for X, y, _ in studies]) > 0.15
    assert np.mean([ChannelCapacity().fit(*study).capacity_ for study in studies]) < 0.04


@pytest.mark.parametrize("seed", [21, 29, 121, 123])
def test_tuning_does_not_find_a_code_in_the_drifts_of_a_few_wells(seed):
    """In these studies, some view at some penalty groups the wells by dose, by luck."""
    generator, well = np.random.default_rng(seed), np.arange(600) // 50
    X = generator.normal(size=(600, 30))
    X += generator.normal(0, 5 / np.sqrt(30), (12, 30)).cumsum(axis=1)[well]
    assert ChannelCapacity().fit(X, well % 4, well).capacity_ < 0.45


def test_a_frequency_is_found_among_the_drifts_of_a_few_wells():
    generator, well = np.random.default_rng(0), np.arange(480) // 60
    speeds = 0.6 + 0.3 * (well[:, None] % 4)
    X = generator.normal(np.sin(speeds * np.arange(24) + generator.uniform(0, 7, (480, 1))), 0.6)
    X += generator.normal(0, 0.2, (8, 24)).cumsum(axis=1)[well]
    assert ChannelCapacity().fit(X, well % 4, well).capacity_ > 1.8  # The truth is nearly 2.


def test_wells_widen_the_standard_error():
    X, y, groups = wells(8, shift=2, n_columns=1)
    grouped, pooled = ChannelCapacity().fit(X, y, groups), ChannelCapacity().fit(X, y)
    assert grouped.mutual_information_se_ > 2 * pooled.mutual_information_se_


@pytest.mark.parametrize(
    "classifier",
    [None, LogisticRegression(), LogisticRegression(class_weight="balanced")],
    ids=repr,
)
def test_imbalance_leaves_the_estimate_within_its_error(classifier):
    y = np.repeat([0, 1], [10_000, 100])
    X = (2 * y + np.random.default_rng(0).normal(size=len(y)))[:, None]
    model = ChannelCapacity(classifier).fit(X, y)
    assert abs(model.capacity_ - BINARY_CAPACITY) < 2 * model.capacity_se_ < 0.1


@pytest.mark.parametrize(
    "classifier",
    [LogisticRegression(class_weight="balanced"), DummyClassifier(strategy="uniform")],
    ids=repr,
)
def test_a_balanced_classifier_does_not_learn_what_each_fold_holds(classifier):
    sizes = (20 + 300 * np.eye(4, dtype=int)).ravel()
    groups, y = np.divmod(np.repeat(np.arange(16), sizes), 4)
    X = np.random.default_rng(0).normal(size=(len(y), 2))
    assert ChannelCapacity(classifier).fit(X, y, groups).capacity_ < 0.01


@pytest.mark.parametrize(
    "classifier", [DummyClassifier(strategy="uniform"), RidgeClassifier()], ids=repr
)
def test_leaving_one_out_does_not_betray_its_input(classifier):
    X, y = shifted(60, 2, 1, 0)
    assert ChannelCapacity(classifier, cv=LeaveOneOut()).fit(X / 100, y).capacity_ < 0.03


def test_the_model_is_chosen_on_part_of_a_large_study(monkeypatch):
    study = make_dose_response(1500, family="variance", n_noise_columns=2, random_state=0)
    usual = ChannelCapacity().fit(study.data, study.target)
    monkeypatch.setattr("skcompo.information._decoder.selection._MAX_SELECTION_CELLS", 900)
    model = ChannelCapacity().fit(study.data, study.target)
    assert model.confusion_matrix_.sum() == 4500
    assert model.capacity_ == pytest.approx(usual.capacity_, abs=0.005)


@pytest.mark.parametrize("routing", [False, True])
def test_a_classifier_that_tunes_itself_is_given_the_groups(routing):
    X, y, groups = wells(6, n_columns=1, shift=4)
    search = GridSearchCV(LogisticRegression(), {"C": [0.1, 1]}, cv=GroupKFold(2))
    with config_context(enable_metadata_routing=routing):
        for classifier in (make_pipeline(StandardScaler(), search), AdaBoostClassifier()):
            assert ChannelCapacity(classifier).fit(X, y, groups=groups).capacity_ > 0.3


@pytest.mark.parametrize(
    "classifier", [None, LogisticRegression(C=1e-3), RidgeClassifier()], ids=repr
)
def test_a_fold_does_not_favour_the_input_that_it_holds_out(classifier):
    X, y = shifted(1000, 2, 1, 2)
    model = ChannelCapacity(classifier, cv=LeaveOneGroupOut())
    model.fit(X, y, groups=np.arange(2000) // 500)
    # What the true posterior gets from these very cells.
    ideal = 1 - np.mean(np.logaddexp(0, 2 * (1 - 2 * y) * (X[:, 0] - 1))) / np.log(2)
    assert model.capacity_ == pytest.approx(ideal, abs=0.02)


def test_an_estimate_of_zero_from_few_wells_keeps_a_standard_error():
    well, errors = np.arange(800) // 50, []
    for generator in map(np.random.default_rng, range(40)):
        X = generator.normal(0.3 * (well % 4) + generator.normal(0, 0.5, 16)[well])[:, None]
        model = ChannelCapacity().fit(X, well % 4, well)
        # The truth is by quadrature.
        errors.append((model.mutual_information_ - 0.062) / model.mutual_information_se_)
    assert np.mean(np.abs(errors) < 1.96) >= 0.9
