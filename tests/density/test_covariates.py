"""Covariates, and blocks of parts that were measured separately."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score

from benchmarks import studies
from skcompo import CompositionalMaxEnt, LogitNormalCompositional
from tests.density import references

both = pytest.mark.parametrize("Density", [CompositionalMaxEnt, LogitNormalCompositional])
STUDY = studies.confounded(0, n_rows=300, n_parts=20, n_edges=10, affected=0.25)
TABLE, COVARIATES = STUDY.table, ["pH", "site"]
PARTS = TABLE.drop(columns=COVARIATES)


@both
def test_coefficients_are_log_fold_changes(Density):
    model = Density(covariates=COVARIATES).fit(TABLE)
    assert model.covariate_names_.tolist() == ["pH", "site_valley"]
    assert np.sqrt(np.mean((model.coef_ - STUDY.effects) ** 2)) < 0.18
    assert model.couplings_.shape == (20, 20) and model.n_features_in_ == 22


def test_exact_rows_give_least_squares_up_to_a_common_shift():
    rng = np.random.default_rng(0)
    terms = rng.normal(size=(100, 2))
    logs = terms @ rng.normal(size=(2, 6)) + rng.normal(size=(100, 6))
    model = LogitNormalCompositional(covariates=[0, 1]).fit(np.hstack([terms, np.exp(logs)]))
    expected = np.linalg.lstsq(np.column_stack([terms, np.ones(100)]), logs)[0][:2]
    assert_allclose(np.ptp(model.coef_ - expected, axis=1), 0, atol=1e-9)


@both
def test_the_form_of_a_covariate_does_not_matter(Density):
    expected = Density(covariates=COVARIATES).fit(TABLE).score_samples(TABLE)
    is_valley = TABLE.site == "valley"
    for table in [
        TABLE.assign(site=is_valley, pH=1000 * TABLE.pH - 1e5),
        TABLE.assign(site=pd.Categorical(TABLE.site, ["valley", "unused", "hill"])),
        TABLE.assign(site=is_valley.astype("Int64")).iloc[:, ::-1],
        pl.DataFrame(TABLE.to_dict("list")),
    ]:
        scores = Density(covariates=COVARIATES).fit(table).score_samples(table)
        assert_allclose(scores, expected, atol=0.01)


@both
def test_draws_follow_the_covariates(Density):
    model = Density(covariates=COVARIATES).fit(TABLE)
    hill, valley = (
        np.log(model.sample(500, 0, covariates=pd.DataFrame({"site": [site], "pH": 7})))
        for site in ("hill", "valley")
    )
    assert_allclose(np.ptp(valley - hill - model.coef_[1], axis=1), 0, atol=1e-9)
    assert model.sample(covariates=TABLE, depth=100).shape == PARTS.shape


@pytest.mark.parametrize(
    "model", [LogitNormalCompositional(), CompositionalMaxEnt(power=0.5)], ids=repr
)
def test_the_density_integrates_to_one_for_any_covariate_and_over_each_block(model):
    rng = np.random.default_rng(0)
    dose = rng.normal(size=400)
    amounts = rng.gamma(3, size=(400, 4)) * np.exp(np.outer(dose, [0.5, 0, 0, 0]))
    model.set_params(covariates=[4], blocks=[0, 0, 1, 1]).fit(np.column_stack([amounts, dose]))
    pair, log_weights = references.logistic_grid(2, 120)
    first, second = np.indices((120, 120)).reshape(2, -1)
    rows = np.column_stack([pair[first], pair[second], np.full(120**2, 1.5)])
    logs = model.score_samples(rows) + log_weights[first] + log_weights[second]
    assert np.exp(logs).sum() == pytest.approx(1, abs=0.01)


@both
def test_a_part_absent_from_a_category_gets_a_finite_coefficient(Density):
    table = TABLE.assign(x0=np.where(TABLE.site == "hill", 0, TABLE.x0))
    assert 3 < Density(covariates=COVARIATES).fit(table).coef_[1, 0] < 20


@both
def test_covariates_raise_the_held_out_score_of_real_tables(Density, read_table):
    folds = KFold(5, shuffle=True, random_state=0)
    for name, covariates in ("mite", ["WatrCont"]), ("oaks", ["tree"]):
        parts = read_table(name)
        table = parts.join(read_table(f"{name}_covariates")[covariates])
        search = GridSearchCV(Density(covariates=covariates), {}, cv=folds, error_score="raise")
        assert search.fit(table).best_score_ > cross_val_score(Density(), parts, cv=folds).mean()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"pH": TABLE.pH.mask(TABLE.index == 7)}, "'pH' is missing .* row 7"),
        ({"site": TABLE.site.mask(TABLE.index == 7)}, "'site' has 1 missing .* row 7"),
        ({"site": "hill"}, "'site' is constant"),
        ({"site": 2 * TABLE.pH}, r"'site' is redundant.*\['pH'\]"),
        ({"site": TABLE.index.astype(str)}, "'site'.* too many for 300 rows"),
        ({"site": pd.date_range("2020", periods=300)}, "'site' holds dates"),
    ],
)
def test_unusable_covariates_are_named(change, message):
    with pytest.raises(ValueError, match=message):
        LogitNormalCompositional(covariates=COVARIATES).fit(TABLE.assign(**change))


def test_an_unseen_category_and_metadata_as_y_are_refused():
    model = LogitNormalCompositional(covariates=COVARIATES).fit(TABLE)
    with pytest.raises(ValueError, match="category 'coast' in row 0"):
        model.score(TABLE.assign(site="coast"))
    with pytest.raises(ValueError, match="name them in covariates"):
        LogitNormalCompositional().fit(PARTS, TABLE[COVARIATES])


@both
def test_each_block_has_a_unit_and_a_depth_of_its_own(Density):
    rng, blocks = np.random.default_rng(0), np.array([*"bfbbfbf"])
    amounts = pd.DataFrame(rng.lognormal(size=(100, 7))).add_prefix("x")
    model = Density(blocks=blocks).fit(amounts)
    rescaled = amounts * np.where(blocks == "f", rng.lognormal(size=(100, 1)), 1)
    other = Density(blocks=dict(zip(amounts, blocks, strict=True))).fit(rescaled)
    assert_allclose(other.score_samples(rescaled), model.score_samples(amounts), atol=1e-5)
    counts = model.sample(3, depth=[[500, 20]])
    assert_array_equal(counts @ (blocks[:, None] == ["b", "f"]), [[500, 20]] * 3)


def test_a_row_with_an_empty_library_still_counts():
    simulation = studies.two_libraries(0)
    simulation.table[:5, 48:] = 0
    model = CompositionalMaxEnt(**simulation.settings).fit(simulation.table)
    assert np.isfinite(model.score_samples(simulation.table[:9])).all()


@pytest.mark.parametrize(
    ("blocks", "message"),
    [
        ([0, 1], "2 labels, but X has 20"),
        ([1] + [0] * 19, "only the part 'x0'"),
        ({"x0": 1}, "'x1'"),
    ],
)
def test_bad_blocks_are_named(blocks, message):
    with pytest.raises(ValueError, match=message):
        LogitNormalCompositional(blocks=blocks).fit(PARTS)


def test_labelled_depths_are_matched_to_the_blocks():
    counts = np.random.default_rng(0).poisson(np.random.default_rng(1).lognormal(3, 1, (50, 6)))
    model = LogitNormalCompositional(blocks=list("zzzaaa")).fit(counts)
    draws = model.sample(depth=pd.DataFrame({"a": [10, 0], "z": [500, 600]}), random_state=0)
    assert draws.reshape(2, 2, 3).sum(axis=2).tolist() == [[500, 10], [600, 0]]
    with pytest.raises(ValueError, match=r"the blocks are \['z', 'a'\]"):
        model.sample(depth=pd.DataFrame({"a": [10], "b": [5]}))


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ([*map(str, np.arange(59) % 20 / 4), "n.d."], "but also 'n.d.' in row 59"),
        (pd.to_datetime(np.arange(60) % 3, unit="D", utc=True), "dates"),
        (pd.to_datetime(np.arange(60) % 3, unit="D").date, "dates"),
        (pd.to_datetime(np.arange(60) % 3, unit="D").to_period(freq="D"), "dates"),
    ],
)
def test_what_is_not_meant_as_categories_does_not_become_them(column, message):
    table = pd.DataFrame(np.random.default_rng(0).lognormal(size=(60, 5))).add_prefix("x")
    with pytest.raises(ValueError, match=message):
        LogitNormalCompositional(covariates="extra").fit(table.assign(extra=column))


def test_a_forgotten_column_of_metadata_is_pointed_out(read_table):
    table = read_table("oaks").iloc[:, :20].join(read_table("oaks_covariates"))
    with pytest.warns(UserWarning, match="'branch' lies between covariates"):
        LogitNormalCompositional(covariates=["tree", "distTOground", "orientation"]).fit(table)


def test_a_block_that_shows_one_part_is_refused():
    counts = np.random.default_rng(0).poisson([9, 20, 30, 5, 0], (20, 5))
    with pytest.raises(ValueError, match="Block 'b' has fewer than two parts"):
        LogitNormalCompositional(blocks=list("aaabb")).fit(counts)
