"""ChannelCapacity as a scikit-learn estimator."""

import pickle
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skcompo import ChannelCapacity, DensityClassifier, LogitNormalCompositional
from skcompo.datasets import make_dose_response
from skcompo.information import ColumnBasis, ResponseClassifier, default_views
from tests.estimator_checks import run_checks
from tests.information.studies import shifted, wells

METHODS = ["heldout", "slemi"]


def figures(model):
    return np.r_[model.capacity_, model.mutual_information_, model.pcd_.ravel()]


@pytest.mark.filterwarnings("ignore:Input .* has only")
@pytest.mark.parametrize(
    "estimator",
    [
        ChannelCapacity(),
        ChannelCapacity(method="slemi"),
        ChannelCapacity(GaussianNB(), nan_policy="raise"),
    ],
)
def test_estimator_checks(estimator):
    assert not run_checks(estimator, may_refuse=None)


@st.composite
def studies(draw):
    """Ties, constants, copies, long tails and separable inputs, in small unequal classes."""
    generator = np.random.default_rng(draw(st.integers(0, 2**20)))
    counts = draw(st.lists(st.integers(2, 40), min_size=2, max_size=5))
    y = np.repeat(np.arange(len(counts)), counts)
    base = generator.normal(size=len(y)) + draw(st.sampled_from([0, 1, 30])) * y
    columns = [base, base > 0, np.ones(len(y)), np.exp(3 * np.minimum(base, 5)), base.round()]
    columns += [generator.standard_cauchy(len(y)), generator.normal(size=len(y))]
    chosen = draw(st.lists(st.integers(0, len(columns) - 1), min_size=1, max_size=4))
    return np.column_stack([columns[k] for k in chosen]).astype(float), y


@pytest.mark.filterwarnings("ignore:Input .* has only")
@given(studies(), st.sampled_from(METHODS))
def test_any_study_gives_figures_in_their_ranges(study, method):
    X, y = study
    model = ChannelCapacity(method=method).fit(X, y)
    assert 0 <= model.mutual_information_ <= model.capacity_ <= np.log2(y.max() + 1)
    assert 0 <= model.capacity_se_ < np.inf
    assert model.optimal_input_distribution_.sum() == pytest.approx(1)
    assert_array_equal(np.isnan(model.pcd_), np.eye(y.max() + 1))
    assert_array_equal(model.pcd_, model.pcd_.T)
    assert 0 <= np.nanmin(model.pcd_) <= np.nanmax(model.pcd_) <= 1
    assert_array_equal(model.confusion_matrix_.sum(axis=1), np.bincount(y))
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)
    assert np.isfinite(model.score(X, y))


@st.composite
def tracked_studies(draw):
    """Short, flat, noiseless or long-tailed tracks of a few markers, with gaps of several kinds."""
    generator = np.random.default_rng(draw(st.integers(0, 2**20)))
    counts = draw(st.lists(st.integers(12, 30), min_size=2, max_size=3))
    y = np.repeat(np.arange(len(counts)), counts)
    frames = np.arange(draw(st.sampled_from([2, 7, 8, 13, 70])))
    waves = np.sin(frames / (1 + y[:, None]) + generator.uniform(0, 7, (len(y), 1)))
    noise = generator.normal(size=waves.shape)
    markers = [waves, waves + noise, np.exp(5 * noise), 0 * noise, 1e150 * noise, noise > 1]
    chosen = draw(st.lists(st.integers(0, len(markers) - 1), min_size=1, max_size=3))
    X = np.stack([markers[k] for k in chosen], axis=2).astype(float)
    gaps = [frames < 0, noise > 1.5, noise > 2 - y[:, None], frames >= len(frames) - y[:, None]]
    is_lost = np.broadcast_to(draw(st.sampled_from(gaps)), waves.shape) & (frames > 0)
    X[is_lost] = draw(st.sampled_from([np.nan, np.inf]))
    return X, y


@pytest.mark.filterwarnings("ignore:Input .* has only", "ignore:The gaps differ")
@given(
    tracked_studies(),
    st.sampled_from(METHODS),
    st.sampled_from([None, *range(len(default_views()))]),
    st.booleans(),
    st.sampled_from([False, None, GaussianNB()]),
)
def test_any_tracks_give_figures_in_their_ranges(study, method, view, has_groups, side_estimator):
    X, y = study
    m, groups = y.max() + 1, np.arange(len(y)) % 4 if has_groups else None
    views = None if view is None else [ColumnBasis(), default_views()[view]]
    classifier = ResponseClassifier(views) if method == "heldout" else None
    model = ChannelCapacity(classifier, method=method, nan_policy="interpolate")
    if side_estimator is not False:
        columns = pd.MultiIndex.from_product(map(range, X.shape[1:]), names=["time", "marker"])
        X = pd.DataFrame(X.reshape(len(X), -1), columns=columns)
        X["size", ""] = np.sin(np.arange(len(y)) ** 2)
        model.set_params(side_variables="size", side_estimator=side_estimator)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Input .* was hardly ever applied")
        try:
            model.fit(X, y, groups)
        except ValueError as error:  # A column of 0 and 1 can follow the input by chance.
            assume("would give the stimulus away" not in str(error))
            raise
    assert 0 <= model.mutual_information_ <= model.capacity_ <= np.log2(m)
    assert 0 <= model.capacity_se_ < np.inf
    assert not model.n_dropped_.any()
    assert_allclose(model.typical_shares_.sum(axis=1), 1)
    assert model.fractional_response_[0] == pytest.approx(1)
    assert model.fractional_response_[-1] == pytest.approx(np.trace(model.typical_shares_))
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)
    assert np.isfinite(model.score(X, y))
    if method == "heldout":
        assert np.nansum(model.held_out_proba_) == pytest.approx(model.n_cells_.sum())
        assert min(model.estimator_.view_weights_.values()) >= 0


@given(st.integers(0, 1000), st.sampled_from(METHODS))
def test_column_order_unit_and_labels_do_not_matter(seed, method):
    X, y = shifted(n_columns=3, seed=seed)
    generator = np.random.default_rng(seed)
    other = (X + 5)[:, generator.permutation(3)] * 10 ** generator.uniform(-12, 12, 3)
    names = generator.permutation(3)
    one = ChannelCapacity(method=method).fit(X, y)
    two = ChannelCapacity(method=method).fit(other, np.array(["a", "b", "c"])[names][y])
    assert two.capacity_ == pytest.approx(one.capacity_, abs=1e-6)
    assert two.mutual_information_ == pytest.approx(one.mutual_information_, abs=1e-6)
    assert_allclose(two.pcd_[np.ix_(names, names)], one.pcd_, atol=1e-6)


@given(st.integers(0, 1000))
def test_row_order_matters_only_through_the_folds(seed):
    X, y = shifted(150, seed=seed)
    rows = np.random.default_rng(seed).permutation(len(y))
    one, two = (ChannelCapacity(method="slemi").fit(*data) for data in [(X, y), (X[rows], y[rows])])
    assert_allclose(figures(one), figures(two), atol=1e-6)
    one, two = (ChannelCapacity().fit(*data) for data in [(X, y), (X[rows], y[rows])])
    assert abs(one.capacity_ - two.capacity_) < one.capacity_se_


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("classifier", [None, RandomForestClassifier(3)], ids=repr)
def test_workers_do_not_change_the_result(method, classifier):
    model, data = ChannelCapacity(classifier, method=method), shifted()
    expected = figures(model.fit(*data))
    with parallel_config(n_jobs=2):
        assert_array_equal(figures(model.fit(*data)), expected)
    with ThreadPoolExecutor(3) as pool:
        models = [ChannelCapacity(classifier, method=method, n_jobs=2) for _ in range(3)]
        for result in pool.map(lambda each: figures(each.fit(*data)), models):
            assert_array_equal(result, expected)


@pytest.mark.parametrize("classifier", [None, LogisticRegression()], ids=repr)
def test_every_kind_of_table_gives_the_same(classifier, tmp_path):
    X, y = shifted()
    X = np.round(X * 10)
    np.save(tmp_path / "X.npy", X)
    frame = pd.DataFrame(X, columns=["a", "b"], index=np.arange(len(X))[::-1])
    expected = figures(ChannelCapacity(classifier).fit(X, y))
    for table, labels in [
        (X.astype(np.int8), y.astype(np.uint8)),
        (X.tolist(), y.tolist()),
        (np.asfortranarray(X), y / 100),
        (np.load(tmp_path / "X.npy", mmap_mode="r"), y.astype(str)),
        (sparse.coo_array(X), y),
        (frame, pd.Series(y, frame.index, dtype="category")),
        (frame.astype(object), y),
        (frame.astype("Int64"), pd.Series(y, frame.index, dtype="Int64")),
        (pl.DataFrame(X, schema=["a", "b"]), pl.Series(y.astype(str))),
    ]:
        model = ChannelCapacity(classifier).fit(table, labels)
        assert_allclose(figures(model), expected, atol=1e-6)
        assert model.score(table, labels) > 0.2


def test_threads_do_not_change_the_result_of_a_large_study():
    X, y = shifted(3000, 4, 8)
    one, two = (ChannelCapacity(n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 2))
    assert_array_equal(one.held_out_proba_, two.held_out_proba_)
    assert one.capacity_ == two.capacity_


@pytest.mark.parametrize(("classifier", "title"), [(None, "Views"), (GaussianNB(), "Folds")])
def test_a_fit_shows_its_progress_only_if_asked(classifier, title, capsys):
    ChannelCapacity(classifier).fit(*shifted())
    assert not capsys.readouterr().err
    ChannelCapacity(classifier, verbose=1).fit(*shifted())
    assert title in capsys.readouterr().err


def test_a_pipeline_inside_sees_the_column_names():
    X, y = shifted()
    frame = pd.DataFrame(X, columns=["signal", "noise"])
    select = make_column_transformer(("passthrough", ["signal"]))
    model = ChannelCapacity(make_pipeline(select, LogisticRegression())).fit(frame, y)
    assert model.capacity_ == ChannelCapacity(LogisticRegression()).fit(X[:, :1], y).capacity_
    assert model.predict(frame).shape == y.shape


def test_a_density_classifier_measures_a_composition():
    X, y = shifted(200, 2, 3, 2.5)
    model = ChannelCapacity(DensityClassifier(LogitNormalCompositional())).fit(np.exp(X), y)
    assert model.capacity_ == pytest.approx(0.5, abs=0.1)


def test_tables_are_labelled_in_dose_order():
    X, y = shifted(n_inputs=4)
    doses = ["0.2ng", "1ng", "100ng", "1ug"]
    model = ChannelCapacity().fit(X, np.array(doses)[y])
    assert model.classes_.tolist() == sorted(doses)
    assert model.summary().index.tolist() == model.pcd_table().columns.tolist() == doses
    assert np.diff(model.pcd_table().iloc[0, 1:]).min() > 0
    assert model.summary()["optimal_probability"].iloc[[0, 3]].sum() > 0.7
    assert model.summary().attrs["capacity"] == model.capacity_
    ordered = pd.Categorical.from_codes(y, ["low", "mid", "high", "max"], ordered=True)
    assert model.fit(X, pd.Series(ordered)).summary().index.tolist() == list(ordered.categories)


@pytest.mark.parametrize("method", METHODS)
def test_input_distribution_sets_the_mi_and_the_predictions(method):
    X, y = shifted(1000, 3, 1)
    labels = np.array(["a", "b", "c"])[y]
    model = ChannelCapacity(method=method, input_distribution={"c": 5, "b": 0, "a": 5}).fit(
        X, labels
    )
    assert model.mutual_information_ == pytest.approx(0.486, abs=0.04)
    assert model.capacity_ >= model.mutual_information_
    assert set(model.predict(X)) == {"a", "c"}
    assert model.score(X[y != 1], labels[y != 1]) == pytest.approx(0.486, abs=0.04)
    assert model.predict_proba([[np.nan]]).tolist() == [[0.5, 0, 0.5]]
    same = ChannelCapacity(method=method, input_distribution=[1, 0, 1]).fit(X, labels)
    assert same.mutual_information_ == model.mutual_information_


def test_a_search_chooses_the_classifier_that_reveals_most():
    study = make_dose_response(100, family="variance", random_state=0)
    grid = {"estimator": [DummyClassifier(), LogisticRegression(), GaussianNB()]}
    search = GridSearchCV(ChannelCapacity(), grid, cv=3).fit(study.data, study.target)
    assert isinstance(search.best_params_["estimator"], GaussianNB)
    assert search.best_score_ == pytest.approx(study.mutual_information, abs=0.12)


def test_a_search_over_fractional_doses_names_the_cure():
    X, y = shifted(100)
    search = GridSearchCV(ChannelCapacity(GaussianNB()), {"estimator__var_smoothing": [1e-9, 0.1]})
    with pytest.raises(ValueError, match=r"KFold\(5, shuffle=True"), pytest.warns(UserWarning):
        search.set_params(error_score="raise").fit(X, y / 10)
    assert (
        search.set_params(cv=KFold(5, shuffle=True, random_state=0)).fit(X, y / 10).best_score_
        > 0.2
    )


def test_groups_arrive_through_a_pipeline_and_a_search():
    X, y, groups = wells(shift=1)
    expected = ChannelCapacity().fit(X, y, groups).capacity_
    assert expected != pytest.approx(ChannelCapacity().fit(X, y).capacity_, abs=0.05)
    pipeline = make_pipeline(StandardScaler(), ChannelCapacity())
    pipeline.fit(X, y, channelcapacity__groups=groups)
    assert pipeline[-1].capacity_ == pytest.approx(expected, abs=1e-6)
    with config_context(enable_metadata_routing=True):
        assert pipeline.fit(X, y, groups=groups)[-1].capacity_ == pytest.approx(expected, abs=1e-6)
        search = GridSearchCV(ChannelCapacity(), {"cv": [5]}, cv=GroupKFold(3))
        assert search.fit(X, y, groups=groups).best_estimator_.capacity_ == expected
        search.set_params(estimator=pipeline, param_grid={"channelcapacity__cv": [5]})
        assert search.fit(X, y, groups=groups).best_score_ > -1


@pytest.mark.parametrize("side", [None, 1])
def test_weights_in_score_count_as_repeated_rows(side):
    X, y = shifted()
    model = ChannelCapacity(side_variables=side).fit(X, y)
    weights = np.arange(len(y)) % 3
    rows = np.repeat(np.arange(len(y)), weights)
    assert model.score(X, y, weights) == pytest.approx(model.score(X[rows], y[rows]))


class Interrupted(GaussianNB):
    def fit(self, X, y):
        raise KeyboardInterrupt


def test_a_failed_refit_leaves_the_old_model_whole():
    X, y = shifted()
    model = ChannelCapacity().fit(X, y)
    expected = model.predict_proba(X)
    with pytest.raises(ValueError, match="one class"):
        model.fit(X[:, :1], np.zeros(len(X)))
    with pytest.raises(KeyboardInterrupt):
        model.set_params(estimator=Interrupted()).fit(X[:, :1], y)
    assert_array_equal(model.predict_proba(X), expected)


def test_a_pickle_works_in_a_process_with_no_pandas(tmp_path):
    X, y = shifted(50, 2, 1)
    models = [ChannelCapacity(method=method, cv=2).fit(X, y) for method in METHODS]
    (tmp_path / "models").write_bytes(pickle.dumps((models, X, y)))
    script = """if True:
        import pickle, sys
        class NoPandas:
            def find_spec(self, name, *rest):
                if name == "pandas":
                    raise ModuleNotFoundError(name)
        sys.meta_path.insert(0, NoPandas())
        models, X, y = pickle.load(open(sys.argv[1], "rb"))
        for model in models:
            print(model.score(X, y), model.fit(X, y).capacity_)
    """
    command = [sys.executable, "-W", "error", "-c", script, tmp_path / "models"]
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    expected = [value for model in models for value in (model.score(X, y), model.capacity_)]
    assert_allclose(list(map(float, output.split())), expected, atol=1e-6)
