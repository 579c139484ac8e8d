from collections import Counter
from itertools import permutations, product

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pandas.testing import assert_frame_equal
from scipy.stats import chisquare

from skcompo import ChannelCapacity, LogitNormalCompositional
from skcompo._utils.study_design import StudyDesign
from skcompo.network import compare, stability
from tests.information.studies import wells


def test_three_conditions_are_permuted_uniformly_over_the_valid_assignments():
    # Groups a to c share a stratum, d is alone in its own, and p had all three conditions.
    groups, strata = list("aabcdpppp"), [0, 0, 0, 0, 1, 0, 0, 0, 0]
    conditions = np.array([0, 0, 1, 2, 2, 0, 1, 1, 2])
    valid = {
        (a, a, b, c, 2, p, q, q, r)
        for (a, b, c), (p, q, r) in product(permutations(range(3)), repeat=2)
    }
    shuffles = StudyDesign.read(np.eye(9), conditions, groups, strata).permutations()
    rng = np.random.default_rng(0)
    draws = Counter(tuple(conditions[shuffles.draw(rng)]) for _ in range(2000))
    assert set(draws) == valid
    assert shuffles.count(conditions) == len(valid)
    assert chisquare(list(draws.values())).pvalue > 0.01


@pytest.mark.parametrize("spans", [False, True])
def test_folds_keep_groups_whole_and_train_on_every_condition(spans):
    groups = np.arange(120) // 10
    conditions = np.arange(120) % 3 if spans else groups % 3
    folds = StudyDesign(conditions, groups).split(5, seed=0)
    assert folds.max() + 1 == (5 if spans else 4)
    assert all(len(set(folds[groups == group])) == 1 for group in range(12))
    assert all(set(conditions[folds != fold]) == {0, 1, 2} for fold in set(folds))


X, Y, WELLS = wells(n_columns=4)
PLATE, SPOT = np.array(list("pqr"))[WELLS % 3], WELLS // 3


@pytest.mark.parametrize(
    "labels",
    [
        list(zip(PLATE, SPOT, strict=True)),
        pd.Series(zip(PLATE, SPOT, strict=True)),
        pd.MultiIndex.from_arrays([PLATE, SPOT]),
        pd.DataFrame({"plate": PLATE, "spot": SPOT}),
        pl.DataFrame({"plate": PLATE, "spot": SPOT}),
        np.c_[PLATE, SPOT],
        np.c_[PLATE, SPOT].tolist(),
        [well if well % 2 else f"w{well}" for well in WELLS],
    ],
)
def test_groups_and_strata_may_have_several_columns_in_both_halves(labels):
    density, halves = LogitNormalCompositional(), np.arange(len(Y)) % 2
    for call in [
        lambda labels: ChannelCapacity().fit(X, Y, groups=labels).summary(),
        lambda labels: (
            stability(density, np.exp(np.c_[X, X**2]), groups=labels, n_resamples=3).edges
        ),
        lambda labels: compare(density, np.exp(X), halves, strata=labels, n_permutations=19),
    ]:
        assert_frame_equal(call(labels), call(WELLS))


def test_a_gap_in_one_column_of_the_groups_is_named():
    labels = [("p", 1), ("p", np.nan), ("q", 1)]
    with pytest.raises(ValueError, match=r"groups has 1 missing .* row 1"):
        StudyDesign.read(np.eye(3), groups=labels)
