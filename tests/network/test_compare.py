import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from benchmarks.network_inference import RAGGED, study
from skcompo import LogitNormalCompositional
from skcompo.network import compare

MODEL = LogitNormalCompositional()
NOISE = np.random.default_rng(0).lognormal(size=(60, 6))
HALVES = np.repeat(["control", "treated"], 30)
# Of 100 studies at fdr=0.1. More than this has a chance of 2% if the rate is exactly that.
MOST_FALSE = 16


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("logit-normal", {}),
        ("logit-normal", {"sizes": (15, 80), "shift": 2.0}),
        ("logit-normal", {"sizes": (10, 10), "visits": (6, 6), "correlation": 0.9}),
        ("max-ent", {"shift": 1.5}),
        ("max-ent", {"depth": (200, 10_000)}),
    ],
    ids=str,
)
def test_false_discoveries_are_rare_when_networks_are_the_same(model, options):
    assert sum(study(model, seed, n_parts=8, **options)[0] for seed in range(100)) <= MOST_FALSE


@pytest.mark.parametrize(
    "options",
    [
        {"visits": (1, 10), "correlation": 0.0, "paired": True},
        {"visits": (1, 10), "correlation": 0.3, "sizes": (12, 36)},
        {"visits": (1, 10), "correlation": 0.0, "batches": True},
        {"visits": RAGGED, "correlation": 0.9, "paired": True},
    ],
    ids=["paired", "unpaired", "strata", "ragged"],
)
def test_unequal_numbers_of_visits_are_not_a_difference(options):
    options = {"sizes": (24, 24), "n_parts": 8, **options}
    assert sum(study("logit-normal", seed, **options)[0] for seed in range(100)) <= MOST_FALSE


def test_extra_visits_add_power():
    def found(visits):
        options = {"sizes": (40, 40), "n_parts": 12, "n_changed": 2, "correlation": 0.0}
        return np.mean([study("logit-normal", s, visits=visits, **options)[1] for s in range(12)])

    assert found((1, 8)) >= found((1, 1)) + 0.15


def test_a_single_pair_of_uneven_units_gives_no_discovery():
    groups = np.r_[0, np.arange(3), np.zeros(56)]  # Only subject 0 has both conditions.
    with pytest.warns(UserWarning, match="only 2 ways"):
        table = compare(MODEL, NOISE, np.arange(60) > 3, groups=groups, n_permutations=19)
    assert np.isfinite(table.q_value).all() and not table.significant.any()


@pytest.mark.parametrize("model", ["logit-normal", "max-ent"])
def test_planted_changes_are_found_and_do_not_spread(model):
    options = {"sizes": (1000, 1000), "n_changed": 3, "shift": 1.0}
    false, found = np.mean([study(model, seed, **options) for seed in range(4)], axis=0)
    assert found == 1
    assert false <= 0.25


def test_few_permutations_resolve_one_edge_among_many():
    logs = np.random.default_rng(0).normal(size=(600, 50))
    logs[300:, 1] += logs[300:, 0]
    table = compare(MODEL, np.exp(logs), np.arange(600) >= 300, n_permutations=19)
    (found,) = table[table.significant].itertuples()
    assert (found.source, found.target) == ("x0", "x1")
    assert found.difference > 0 and found.statistic > 0
    assert found.p_value == pytest.approx(1 / (20 * 1225))


def test_strata_remove_a_batch_effect():
    rng = np.random.default_rng(0)
    batch, logs = np.arange(400) >= 200, rng.normal(size=(400, 8))
    logs[:, 1] += np.where(batch, 1, -1) * logs[:, 0]
    y = rng.random(400) < np.where(batch, 0.85, 0.15)
    assert compare(MODEL, np.exp(logs), y, n_permutations=39).significant.any()
    assert not compare(MODEL, np.exp(logs), y, strata=batch, n_permutations=39).significant.any()


def test_couplings_are_each_conditions_own_and_labels_only_name_them():
    table = compare(MODEL, NOISE, HALVES, n_permutations=19)
    pairs = tuple(table[end].str[1:].astype(int) for end in ("source", "target"))
    treated = LogitNormalCompositional().fit(NOISE[30:]).couplings_
    assert_allclose(table.coupling_treated, treated[pairs], atol=1e-6)
    assert_allclose(table.difference, table.coupling_treated - table.coupling_control)
    order = ["treated", "unused", "control"]
    for y in (
        pd.Categorical(HALVES, order),
        pl.Series(HALVES, dtype=pl.Enum(order)),
        HALVES == "control",
    ):
        swapped = compare(MODEL, NOISE, y, n_permutations=19)
        assert_allclose(swapped.difference, -table.difference)
        assert_array_equal(swapped.p_value, table.p_value)


def test_three_conditions_show_the_one_edge_that_differs():
    logs, y = np.random.default_rng(0).normal(size=(600, 10)), np.repeat(["a", "b", "c"], 200)
    logs[y == "b", 1] += logs[y == "b", 0]
    logs[y == "c", 5] += 2
    (found,) = compare(MODEL, np.exp(logs), y, n_permutations=39).query("significant").itertuples()
    assert (found.source, found.target) == ("x0", "x1")
    assert found.coupling_b > 3 * max(abs(found.coupling_a), abs(found.coupling_c))


def test_a_covariate_that_differs_between_conditions_is_no_change():
    rng = np.random.default_rng(0)
    treated, logs = np.arange(400) >= 200, rng.normal(size=(400, 8))
    ph = rng.normal(7, np.where(treated, 2, 0.1))
    logs[:, :2] += ph[:, None]
    table = pd.DataFrame(np.exp(logs)).add_prefix("x")
    assert compare(MODEL, table, treated, n_permutations=39).significant.any()
    adjusted = LogitNormalCompositional(covariates="pH")
    assert not compare(adjusted, table.assign(pH=ph), treated, n_permutations=39).significant.any()


@pytest.mark.parametrize(
    ("options", "message"),
    [({"groups": np.arange(60) // 10}, "only 20 ways"), ({"n_permutations": 9}, "too few")],
)
def test_a_test_that_cannot_succeed_warns(options, message):
    with pytest.warns(UserWarning, match=message):
        compare(MODEL, NOISE, HALVES, **{"n_permutations": 19, **options})


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (np.zeros(60), {}, "two conditions or more"),
        (np.arange(60) < 2, {}, "Condition True has 2 rows"),
        (HALVES[1:], {}, "60 rows"),
        (pd.Series(HALVES).mask(np.arange(60) == 4), {}, "y has 1 missing .* row 4"),
        (HALVES, {"strata": HALVES}, "nothing to permute"),
        (
            HALVES,
            {"groups": np.arange(60) // 2, "strata": np.arange(60) % 2},
            "group of row 0 has rows",
        ),
        (HALVES, {"fdr": 5}, "between 0 and 1"),
    ],
)
def test_bad_input(y, options, message):
    with pytest.raises(ValueError, match=message):
        compare(MODEL, NOISE, y, **options)


def test_conditions_are_in_natural_order_and_groups_may_be_tuples():
    X, y = np.random.default_rng(0).lognormal(size=(80, 5)), np.repeat(["day 10", "day 2"], 40)
    cages = [("north" if row % 2 else "south", row // 4) for row in range(80)]
    table, expected = (
        compare(LogitNormalCompositional(), X, y, groups=groups, n_permutations=19)
        for groups in (cages, list(map(str, cages)))
    )
    assert list(table)[2:4] == ["coupling_day 2", "coupling_day 10"]
    assert table.equals(expected)
