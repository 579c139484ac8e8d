"""What both densities promise."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import Pipeline
from threadpoolctl import threadpool_info

from skcompo import CompositionalMaxEnt, LogitNormalCompositional
from skcompo.preprocessing import ZeroReplacer
from tests.density import references
from tests.estimator_checks import run_checks

DENSITIES = [CompositionalMaxEnt, LogitNormalCompositional]
both = pytest.mark.parametrize("Density", DENSITIES)


@pytest.fixture
def counts():
    rng = np.random.default_rng(0)
    return rng.multinomial(60, rng.dirichlet([1, 2, 3, 4, 5, 6], 80))


def assert_usable(model, table):
    assert np.isfinite(model.interactions_).all()
    assert np.isfinite(model.couplings_).all()
    assert np.isfinite(model.score(table))
    assert np.isfinite(model.score(np.ones((1, table.shape[1]))))
    draws = model.sample(20, random_state=0)
    assert draws.min() >= 0
    assert_allclose(draws.sum(axis=1), 1, rtol=1e-12)


def assert_same_model(model, other, order=slice(None)):
    # On a table that is nearly all zeros, a long run of EM magnifies rounding errors.
    tol = 1e-6 if model.n_iter_ < 50 or not model.counts_ else 1e-4
    K = model.interactions_[order][:, order]
    assert_allclose(other.interactions_, K, rtol=tol, atol=tol * max(np.abs(K).max(), 1))
    couplings = model.couplings_[order][:, order]
    assert_allclose(other.couplings_, couplings, atol=tol * max(np.abs(couplings).max(), 1))


@both
def test_estimator_checks(Density):
    refused = run_checks(Density(), may_refuse="all zero")
    assert all("sparse" in name or "weight" in name or "dtypes" in name for name in refused)


@both
@pytest.mark.parametrize("concentration", [0.6, 3])
@pytest.mark.parametrize(("n_parts", "n_nodes"), [(2, 2000), (3, 300), (4, 70)])
def test_density_integrates_to_one(Density, n_parts, n_nodes, concentration):
    rng = np.random.default_rng(0)
    model = Density().fit(rng.dirichlet(np.full(n_parts, concentration), 500))
    points, log_weights = references.logistic_grid(n_parts, n_nodes)
    assert np.exp(model.score_samples(points) + log_weights).sum() == pytest.approx(1, abs=0.003)


@both
def test_every_form_of_a_table_gives_the_same_model(Density, counts, tmp_path):
    expected = Density().fit(counts)
    np.save(tmp_path / "counts.npy", counts.astype(float))
    frame = pd.DataFrame(counts)
    for table in [
        counts.astype(np.uint8),
        np.asfortranarray(counts, dtype=np.float32),
        np.load(tmp_path / "counts.npy", mmap_mode="r"),
        counts.tolist(),
        frame.astype("Int64"),
        frame.astype(object).add_prefix("part "),
        pl.DataFrame(counts),
        sparse.csc_array(counts),
    ]:
        model = Density().fit(table)
        assert_same_model(expected, model)
        assert model.score(table) == pytest.approx(expected.score(counts), abs=1e-6)


@both
def test_measurements_give_the_same_model_in_any_unit(Density, counts):
    expected = Density(counts=False).fit(counts)
    for table in counts / 60, counts * np.arange(1, 81)[:, None] * (100 / 60):
        model = Density().fit(table)
        assert_same_model(expected, model)
        assert model.score(table) == pytest.approx(expected.score(counts), abs=1e-6)


def awkward_tables():
    rng = np.random.default_rng(0)
    base = rng.gamma(4, size=(50, 6))
    closed = base / base.sum(axis=1, keepdims=True)
    yield pytest.param(base * [1, 1, 0, 1, 1, 1], id="absent part")
    yield pytest.param(base * [0, 0, 0, 0, 1, 0], id="one part present")
    yield pytest.param(base[:, [0, 0, 1, 2, 3]], id="identical columns")
    yield pytest.param(np.column_stack([closed, np.full(50, 1.2)]), id="constant part")
    yield pytest.param(base * np.logspace(0, -12, 6), id="12 orders of magnitude")
    yield pytest.param(base * [1, 1e-12, 1e-12, 1e-12, 1e-12, 1e-12], id="one part near 1")
    yield pytest.param(base * [1, 1, 1, 1, 1, 1e-250], id="a part whose square underflows")
    yield pytest.param(base[[0, 1, 2] * 9], id="duplicate rows")
    yield pytest.param(base[[0] * 9], id="identical rows")
    yield pytest.param(base[:, :2], id="two parts")
    yield pytest.param(base[:3], id="three samples")
    steady = rng.normal(1, 0.01, (3, 6)) * [1, 0.3, 1e-7, 1e-7, 1e-8, 1e-11]
    yield pytest.param(steady[[0, 0, 1, 1, 2, 2]], id="two steady major parts and traces")
    yield pytest.param(rng.normal(1, 0.02, (5, 4)) * [1, 0.2, 1e-11, 1e-10], id="faint traces")


@both
@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("table", list(awkward_tables()))
def test_awkward_tables_fit(Density, l1_ratio, table):
    assert_usable(Density(l1_ratio=l1_ratio).fit(table), table)


# Its density can peak 1e22 nats above the data, where no float resolves it, and then says so.
@pytest.mark.filterwarnings("ignore:The normalising constant", "ignore:The sampler could not")
@pytest.mark.filterwarnings("ignore::skcompo.exceptions.PoorFitWarning")
@pytest.mark.parametrize("table", list(awkward_tables()))
def test_awkward_tables_fit_by_pseudolikelihood(table):
    assert_usable(CompositionalMaxEnt(method="pseudolikelihood").fit(table), table)


@both
@pytest.mark.parametrize("weight", [1e-200, 1e12, 1e300])
def test_extreme_weights_fit(Density, counts, weight):
    assert_usable(Density().fit(counts, sample_weight=np.full(80, weight)), counts)


@both
def test_rows_with_one_part_each_fit(Density):
    table = np.eye(6)[np.random.default_rng(0).integers(6, size=50)]
    assert_usable(Density().fit(table), table)


@both
def test_far_more_parts_than_samples(Density):
    rng = np.random.default_rng(0)
    table = rng.poisson(rng.lognormal(0, 1.5, 600) * rng.gamma(2, size=(15, 600)))
    assert_usable(Density().fit(table), table)


@both
@pytest.mark.parametrize("steps", [[], [("zeros", ZeroReplacer())]], ids=["bare", "replaced"])
def test_a_part_unseen_in_training_costs_little_when_it_appears(Density, counts, steps):
    train, test = counts.copy(), counts[:1].copy()
    train[:, 0], test[:, 0] = 0, 1
    model = Pipeline([*steps, ("density", Density())]).fit(train)
    assert 0 < model.score(train[:1]) - model.score(test) < 1000


@both
def test_no_maximum_asks_for_a_penalty(Density, counts):
    for table in counts[:4], counts[:, [1, 1, 2, 3, 4]] + 1:
        with pytest.raises(ValueError, match=r"no maximum.*Regularise"):
            Density(alpha=0).fit(table)


@both
def test_three_parts_have_no_couplings_to_penalise(Density, counts):
    free, penalised = (Density(alpha).fit(counts[:, 3:]) for alpha in (0, 10))
    assert_array_equal(free.interactions_, penalised.interactions_)
    assert not free.couplings_.any()


@both
def test_the_lasso_finds_the_pair_that_rises_together(Density):
    rng = np.random.default_rng(0)
    logs = rng.normal(size=(600, 10))
    logs[:, 7] = 0.8 * logs[:, 2] + 0.6 * logs[:, 7]
    couplings = Density(0.2, l1_ratio=1).fit(np.exp(logs / 5)).couplings_
    assert np.argwhere(couplings).tolist() == [[2, 7], [7, 2]]
    assert couplings[2, 7] > 0


@both
@pytest.mark.parametrize(
    "setting", [{"alpha": -1}, {"alpha": "best"}, {"l1_ratio": 2}, {"tol": np.nan}, {"max_iter": 0}]
)
def test_bad_settings_are_named(Density, setting, counts):
    with pytest.raises(ValueError, match=next(iter(setting))):
        Density(**setting).fit(counts)


@both
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_running_out_of_iterations_warns(Density, counts, l1_ratio):
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        Density(0.01, l1_ratio=l1_ratio, max_iter=1).fit(counts)


@both
def test_a_failed_or_interrupted_fit_leaves_the_model_as_it_was(Density, counts, monkeypatch):
    model = Density(alpha=0)
    with pytest.raises(ValueError, match="no maximum"):
        model.fit(counts[:3])
    with pytest.raises(NotFittedError):
        model.sample()
    score = model.fit(counts).score(counts)

    def interrupt(*args, **kwargs):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(np.linalg, "eigh", interrupt)
        with pytest.raises(KeyboardInterrupt):
            model.fit(counts[:, :5])
    assert model.score(counts) == score


@both
def test_fits_from_several_threads_agree_and_give_blas_back(Density, counts):
    pools = threadpool_info()
    with ThreadPoolExecutor(4) as executor:
        scores = set(executor.map(lambda _: Density().fit(counts).score(counts), range(8)))
    assert len(scores) == 1
    assert threadpool_info() == pools


@both
def test_a_pickled_model_gives_the_same_draws_and_scores(Density, counts):
    model = Density().fit(counts)
    draws = model.sample(5, random_state=0)
    copy = pickle.loads(pickle.dumps(model))
    assert_array_equal(copy.sample(5, random_state=0), draws)
    assert copy.score(counts) == model.score(counts)


@both
def test_a_grid_search_finds_an_inner_penalty(Density, read_table):
    grid = {"alpha": np.logspace(-4, 1, 11)}
    search = GridSearchCV(Density(), grid, cv=KFold(5, shuffle=True, random_state=0))
    scores = search.fit(read_table("metabric")[:60]).cv_results_["mean_test_score"]
    assert 0 < search.best_index_ < 10
    assert np.count_nonzero(np.diff(np.sign(np.diff(scores)))) == 1


def test_a_parallel_fit_inside_a_parallel_search_gives_the_same_scores(counts):
    searches = (
        GridSearchCV(CompositionalMaxEnt(n_jobs=n_jobs), {"alpha": [0.1, 1]}, cv=2, n_jobs=n_jobs)
        for n_jobs in (1, 2)
    )
    assert_allclose(*(search.fit(counts).cv_results_["mean_test_score"] for search in searches))


@both
def test_a_grid_search_picks_the_density_that_made_the_data(Density):
    rng = np.random.default_rng(0)
    table = Density().fit(rng.dirichlet(np.full(5, 1.5), 200)).sample(600, random_state=0)
    pipeline = Pipeline([("zeros", ZeroReplacer()), ("density", "passthrough")])
    pipeline.set_params(density=CompositionalMaxEnt())
    search = GridSearchCV(pipeline, {"density": [candidate() for candidate in DENSITIES]})
    assert isinstance(search.fit(table).best_params_["density"], Density)


@both
@pytest.mark.parametrize("name", ["glass", "gemas", "haber", "amgut", "metabric"])
def test_cross_validated_scores_are_finite(Density, name, read_table):
    assert np.isfinite(cross_val_score(Density(), read_table(name), error_score="raise")).all()


@st.composite
def tables(draw):
    """Amounts from steady to long-tailed, on any scales, as measured or as sparse counts."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    shape = draw(st.integers(3, 80)), draw(st.integers(2, 14))
    logs = rng.normal(size=shape) + draw(st.floats(0, 3)) * np.outer(
        rng.normal(size=shape[0]), rng.normal(size=shape[1])
    )
    scales = 10 ** rng.uniform(-draw(st.sampled_from([0, 2, 12])), 0, shape[1])
    amounts = np.exp(logs * draw(st.sampled_from([0.01, 0.3, 1.5]))) * scales
    if depth := draw(st.sampled_from([0, 0, 10, 1000])):
        return rng.multinomial(depth, amounts / amounts.sum(axis=1, keepdims=True))
    return amounts


models = st.builds(
    lambda Density, l1_ratio: Density(l1_ratio=l1_ratio),
    st.sampled_from([CompositionalMaxEnt, *DENSITIES]),
    st.sampled_from([0, 0, 0.5, 1]),
)


@given(models, tables())
def test_any_table_gives_a_usable_model(model, table):
    before = table.copy()
    assert_usable(model.fit(table), table)
    assert_array_equal(table, before)


@pytest.mark.filterwarnings("ignore::skcompo.exceptions.PoorFitWarning")
@given(tables())
def test_any_table_gets_its_means_at_the_papers_power(table):
    shares = table / table.sum(axis=1, keepdims=True)
    draws = CompositionalMaxEnt(power=1, counts=False).fit(table).sample(6000, random_state=0)
    varies = shares.std(axis=0) > 1e-4 * shares.mean(axis=0)
    errors = np.abs(draws.mean(axis=0) - shares.mean(axis=0))[varies] / shares.std(axis=0)[varies]
    assert np.all(errors < 0.15)


@given(models, tables(), st.integers(0, 100))
def test_order_and_unit_do_not_matter(model, table, seed):
    rng = np.random.default_rng(seed)
    rows, columns = (rng.permutation(size) for size in table.shape)
    shuffled = table[rows][:, columns]
    if table.dtype.kind == "f":  # Counts have no unit.
        shuffled = shuffled * rng.uniform(1, 100, (len(table), 1))
    other = type(model)(**model.get_params()).fit(shuffled)
    assert_same_model(model.fit(table), other, columns)
    error = 1e-5 + 5 * getattr(model, "log_partition_error_", 0)
    assert_allclose(other.score_samples(shuffled), model.score_samples(table)[rows], atol=error)


@given(models, tables(), st.integers(0, 100))
def test_integer_weights_are_repeated_rows(model, table, seed):
    weights = np.random.default_rng(seed).integers(0, 4, len(table))
    weights[:3] += 1
    other = type(model)(**model.get_params()).fit(np.repeat(table, weights, axis=0))
    assert_same_model(model.fit(table, sample_weight=weights), other)


@st.composite
def studies(draw):
    """A table with any mix of gaps, limits, covariates and blocks, and the settings for it."""
    amounts, rng = draw(tables()), np.random.default_rng(draw(st.integers(0, 100)))
    n_rows, n_parts = amounts.shape
    table, settings = pd.DataFrame(amounts.astype(float)).add_prefix("x"), {}
    # The largest entry of a row stays, so that no row is left empty.
    is_minor = amounts < amounts.max(axis=1, keepdims=True)
    if amounts.dtype.kind == "f" and draw(st.booleans()):
        settings["detection_limit"] = {"x0": table["x0"].quantile(0.3)}
        table.loc[is_minor[:, 0] & (table["x0"] < table["x0"].quantile(0.3)), "x0"] = 0
    if draw(st.booleans()):
        settings["nan_policy"] = "missing"
        table.iloc[2:] = table.iloc[2:].mask((is_minor & (rng.random(amounts.shape) < 0.1))[2:])
    is_seen = (table > 0).any().to_numpy()
    if n_parts >= 4 and is_seen[:2].all() and is_seen[2:].sum() > 1 and draw(st.booleans()):
        settings["blocks"] = {f"x{part}": part < 2 for part in range(n_parts)}
    if n_rows >= 8 and draw(st.booleans()):
        settings["covariates"] = ["age", "site"]
        table = table.assign(age=rng.normal(50, 10, n_rows), site=np.resize(["a", "b"], n_rows))
    return table, settings


@given(models, studies(), st.sampled_from(["auto", "auto", 0.5, 1 / 32]))
@pytest.mark.filterwarnings("ignore::skcompo.exceptions.PoorFitWarning")
def test_any_mix_of_settings_fits_and_ignores_the_order(model, study, power):
    table, settings = study
    if isinstance(model, CompositionalMaxEnt):
        settings = {**settings, "power": power}
    model, reversed_table = clone(model).set_params(**settings).fit(table), table.iloc[::-1, ::-1]
    assert np.isfinite(model.score_samples(table)).all()
    assert np.isfinite(model.mahalanobis(table)).all()
    assert np.abs(model.partial_correlations_).max() <= 1
    assert model.sample(3, random_state=0, depth=50).min() >= 0
    other = clone(model).fit(reversed_table)
    assert_allclose(other.partial_correlations_[::-1, ::-1], model.partial_correlations_, atol=1e-4)
