import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline

from benchmarks import studies
from benchmarks.covariate_effects import DESIGNS, judge, ours
from skcompo import CompositionalMaxEnt, LogitNormalCompositional, covariate_effects
from skcompo.preprocessing import PrevalenceFilter

STUDY = studies.confounded(0, n_rows=80, n_parts=12, n_edges=0)
MODEL = LogitNormalCompositional(**STUDY.settings)


@pytest.mark.parametrize("density", [LogitNormalCompositional, CompositionalMaxEnt])
@pytest.mark.parametrize("name", ["rare parts", "depth differs by site", "5 visits a subject"])
def test_intervals_cover_and_the_false_discovery_rate_holds(density, name):
    simulations = [studies.confounded(seed, **DESIGNS[name]) for seed in range(8)]
    scores = pd.DataFrame([judge(each, ours(density, each)) for each in simulations]).mean()
    assert 0.92 <= scores.coverage <= 0.98
    assert scores.false <= 0.07
    assert scores.power >= 0.5


def test_the_table_follows_the_fitted_coefficients():
    table, model = covariate_effects(MODEL, STUDY.table), MODEL.fit(STUDY.table)
    assert table.term.unique().tolist() == model.covariate_names_.tolist() == ["pH", "site_valley"]
    assert table.part[:12].tolist() == list(STUDY.table)[:12]
    assert_allclose(table.log_fold_change, model.coef_.ravel())
    assert ((table.lower * table.upper > 0) == (table.p_value < 0.05)).all()


def test_the_unit_of_a_covariate_only_rescales_its_effects():
    table = covariate_effects(MODEL, STUDY.table)
    scaled = covariate_effects(MODEL, STUDY.table.assign(pH=1000 * STUDY.table.pH + 5))
    assert_allclose(scaled.p_value, table.p_value, rtol=1e-4)
    assert_allclose(1000 * scaled.log_fold_change[:12], table.log_fold_change[:12], atol=1e-6)


def test_a_pipeline_reports_the_parts_that_it_keeps():
    table = STUDY.table.assign(x0=0)
    keep = make_column_transformer(
        ("passthrough", ["pH", "site"]),
        remainder=PrevalenceFilter(0.1),
        verbose_feature_names_out=False,
    ).set_output(transform="pandas")
    assert "x0" not in set(covariate_effects(make_pipeline(keep, MODEL), table).part)


def test_bad_input():
    with pytest.raises(ValueError, match="no covariates"):
        covariate_effects(LogitNormalCompositional(), STUDY.table.iloc[:, :12])
    with pytest.raises(ValueError, match="all to itself"):
        covariate_effects(MODEL, STUDY.table, groups=STUDY.table.site)
    with pytest.raises(ValueError, match="between 0 and 1"):
        covariate_effects(MODEL, STUDY.table, confidence=95)


def test_a_large_fall_in_a_small_study_is_not_shrunk_out_of_its_interval():
    covered, treated = [], np.arange(20) % 2 == 1
    for rng in map(np.random.default_rng, range(15)):
        logs = rng.normal(size=30) + rng.normal(0, 0.5, (20, 30))
        logs[treated, :4] -= 4
        table = np.c_[studies.count(rng, np.exp(logs), 5000), treated]
        effects = covariate_effects(CompositionalMaxEnt(covariates=-1), table)[:4]
        covered += list((effects.lower <= -4) & (effects.upper >= -4))
    assert np.mean(covered) >= 0.88  # Two standard errors below 95%.


def before_and_after(seed):
    """20 subjects who differ far more than their two visits do. A quarter of the parts double."""
    rng, subjects, after = np.random.default_rng(seed), np.arange(40) // 2, np.arange(40) % 2
    truth = np.log(2) * (np.arange(20) < 5)
    logs = rng.normal(0, 1.5, (20, 20))[subjects] + rng.normal(0, 0.3, (40, 20))
    counts = studies.count(rng, np.exp(logs + np.outer(after, truth)), 20_000)
    return np.c_[counts, after], subjects, truth


@pytest.mark.parametrize("density", [LogitNormalCompositional, CompositionalMaxEnt])
def test_a_before_and_after_study_has_the_power_of_a_paired_test(density):
    covered, found = [], []
    for table, subjects, truth in map(before_and_after, range(12)):
        effects = covariate_effects(density(covariates=-1), table, groups=subjects)
        covered.append((effects.lower <= truth) & (truth <= effects.upper))
        found.append(effects.q_value < 0.05)
    assert np.mean(covered) >= 0.92
    assert np.mean(found, axis=0)[:5].mean() >= 0.8
    assert np.mean(found, axis=0)[5:].mean() <= 0.02


@pytest.mark.parametrize("density", [LogitNormalCompositional, CompositionalMaxEnt])
def test_diluting_samples_past_unstated_limits_is_no_effect(density):
    rng, is_wet = np.random.default_rng(0), np.arange(200) % 2
    amounts = rng.lognormal(rng.normal(0, 1.5, 15), 0.6, (200, 15)) / 3.0 ** is_wet[:, None]
    amounts[:, :5] *= amounts[:, :5] >= np.quantile(amounts[:, :5], 0.3, axis=0)
    effects = covariate_effects(density(covariates=-1), np.c_[amounts, is_wet])
    assert effects.q_value.min() > 0.05
    assert abs(effects.log_fold_change[:5].mean()) < 0.15
