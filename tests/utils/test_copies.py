"""Copies of a row count once, and rows that tie by chance all count."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal
from sklearn.model_selection import KFold
from sklearn.neighbors import KNeighborsClassifier

from skcompo import ChannelCapacity, LogitNormalCompositional
from skcompo._utils.copies import find_copies, join_relatives
from skcompo.information import ResponseClassifier, confidence_interval, permutation_test
from skcompo.network import compare, stability

RNG = np.random.default_rng(0)
Y = np.arange(400) % 4
NOISE = RNG.normal(size=(400, 50))
TWICE = np.tile(np.arange(400), 2)

MEASURED = {
    "fifty columns": NOISE,
    "two columns": NOISE[:, :2],
    "one column": NOISE[:, :1] + Y[:, None],
    "with a category": np.c_[NOISE[:, 0], NOISE[:, 1] > 0],
    "rounded": NOISE[:, :8].round(1),
    "counts": RNG.poisson(3, (400, 20)).astype(float),
    "spike trains": 1.0 * (NOISE > 0),
    "with gaps": np.where(NOISE > 2, np.nan, NOISE),
}
RESAMPLED = {
    "stacked": TWICE,
    "bootstrap": RNG.choice(400, 400),
    "rare dose oversampled": np.r_[np.flatnonzero(Y), RNG.choice(np.arange(0, 120, 4), 100)],
}


@pytest.mark.parametrize("rows", RESAMPLED.values(), ids=RESAMPLED)
@pytest.mark.parametrize("table", MEASURED.values(), ids=MEASURED)
def test_each_cell_is_kept_once(table, rows):
    assert sorted(rows[~find_copies(table[rows], Y[rows])]) == sorted(set(rows))


def discrete_tables(y, rng):
    noise = rng.normal(size=(len(y), 20))
    level, onset = noise[:, 0] + y, rng.normal(15 + 12 * y, 4)
    symbol = y + 4 * rng.integers(8, size=len(y))
    counts = rng.multinomial(rng.integers(5, 20, len(y)), [0.4, 0.3, 0.15, 0.1, 0.05])
    return {
        "noiseless": np.sin(np.outer(y, np.arange(10))),
        "noiseless symbols": symbol[:, None],
        "one-hot symbols": np.eye(32)[symbol],
        "binary": noise[:, :10] > y[:, None] / 4,
        "counts": rng.poisson(2 + y[:, None], (len(y), 4)),
        "separate counts": rng.poisson(100 * y**2 + 1)[:, None],
        "logs of counts": np.log1p(rng.poisson(100 + 30 * y))[:, None],
        "three decimals": level.round(3)[:, None],
        "columns that follow each other": np.outer(level.round(2), np.arange(1, 9)),
        "switching on": np.arange(80) > onset[:, None],
        "non-responders": noise * (level > 1)[:, None],
        "saturation": np.minimum(noise[:, :3] + 3 * y[:, None], 9),
        "no response without stimulus": noise * y[:, None],
        "rarefied": rng.multinomial(12, [0.4, 0.3, 0.15, 0.1, 0.05], len(y)),
        "shallow proportions": counts / counts.sum(axis=1, keepdims=True),
    }


@pytest.mark.parametrize("n_rows", [400, 5000])
def test_ties_by_chance_are_kept(n_rows):
    y = np.arange(n_rows) % 4
    for name, table in discrete_tables(y, np.random.default_rng(0)).items():
        assert not find_copies(table.astype(float), y).any(), name
        if name in ("rarefied", "shallow proportions", "counts"):
            assert find_copies(table.astype(float)).mean() < 0.005, name


def test_copies_are_found_beside_a_value_that_many_cells_share():
    table = NOISE * (NOISE[:, :1] > 0)
    assert_array_equal(find_copies(table[TWICE], Y[TWICE])[400:], table.any(axis=1))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"method": "slemi"},
        {"estimator": KNeighborsClassifier(3)},
    ],
    ids=repr,
)
@pytest.mark.parametrize("grouped", [False, True])
def test_a_table_stacked_twice_gives_the_result_of_the_table(options, grouped):
    model = ChannelCapacity(**options)
    # The second copy even claims to come from other wells.
    wells = np.arange(800) // 20
    once = model.fit(NOISE, Y, wells[:400] if grouped else None).summary()
    twice = model.fit(NOISE[TWICE], Y[TWICE], wells if grouped else None).summary()
    assert_frame_equal(twice, once)
    assert twice.attrs == once.attrs
    assert model.capacity_ < 0.05 or model.method == "slemi"


def test_copies_that_claim_another_batch_are_found():
    table = np.c_[NOISE[TWICE, :3], np.arange(800) // 400]
    assert ChannelCapacity(side_variables=3).fit(table, Y[TWICE]).n_cells_.sum() == 400


def test_folds_that_were_made_for_the_whole_table_leak_no_copy():
    folds = list(KFold(4, shuffle=True, random_state=0).split(TWICE))
    model = ChannelCapacity(KNeighborsClassifier(1), cv=folds).fit(NOISE[TWICE], Y[TWICE])
    assert model.capacity_ < 0.05


def test_copies_count_once_in_intervals_tests_and_networks():
    model, density = ChannelCapacity(method="slemi"), LogitNormalCompositional(l1_ratio=1)
    for call in [
        lambda X, y: confidence_interval(model, X, y, n_resamples=5).to_frame(),
        lambda X, y: permutation_test(model, X, y, n_permutations=5).to_frame(),
        lambda X, y: stability(density, X, n_resamples=5).edges,
        lambda X, y: compare(density, X, y % 2, n_permutations=19),
    ]:
        X = np.exp(NOISE[:, :8])
        assert_frame_equal(call(X[TWICE], Y[TWICE]), call(X, Y))


def test_the_classifier_is_not_made_confident_by_copies():
    once, twice = (ResponseClassifier().fit(NOISE[rows], Y[rows]) for rows in (TWICE[:400], TWICE))
    assert_array_equal(twice.predict_proba(NOISE), once.predict_proba(NOISE))


def test_few_cells_are_not_hidden_by_oversampling():
    rows = RESAMPLED["rare dose oversampled"]
    with pytest.warns(UserWarning, match="Input 0 has only .. cells, not counting copies"):
        assert ChannelCapacity().fit(NOISE[rows], Y[rows]).capacity_ < 0.05


def sisters(n_shared=20):
    rng = np.random.default_rng(0)
    tracks = np.repeat(rng.normal(size=(450, 30)).cumsum(axis=1), 2, axis=0)
    tracks[:, n_shared:] += rng.normal(size=(900, 30 - n_shared)).cumsum(axis=1)
    return tracks, np.repeat(np.arange(3), 300), np.arange(900) // 2


@pytest.mark.parametrize(("n_shared", "decimals"), [(20, 15), (4, 15), (20, 3), (20, 1)])
def test_sisters_are_one_group(n_shared, decimals):
    tracks, y, lineage = sisters(n_shared)
    tracks, wells = tracks.round(decimals), lineage // 10
    for groups in (None, np.arange(900)):
        assert np.array_equal(join_relatives(tracks, y, groups), lineage)
    assert join_relatives(tracks, y, wells) is wells


def test_sisters_give_the_capacity_of_their_lineages():
    tracks, y, lineage = sisters()
    found, expected = (ChannelCapacity().fit(tracks, y, groups=each) for each in (None, lineage))
    assert found.capacity_ == expected.capacity_ < 0.02


@pytest.mark.parametrize("shift", [0, 50])
def test_chance_ties_make_no_relatives(shift):
    rng, y, frames = np.random.default_rng(0), np.arange(3000) % 3, np.arange(30)
    walks = rng.normal(size=(3000, 30)).cumsum(axis=1) + shift * y[:, None]
    last = rng.integers(1, 30, size=(3000, 1))
    padded = np.take_along_axis(walks, np.minimum(frames, last), axis=1)
    smooth = 100 * walks[:, :1] + rng.normal(size=walks.shape)
    forms = [rng.poisson(np.abs(walks)), rng.poisson(0.1, walks.shape), smooth.round()]
    forms += [walks.round(), walks.round(1), walks.round(2), walks.clip(-1, 51), padded.round(2)]
    forms += [walks / walks[:, :1], *(np.where(frames > last, pad, walks) for pad in (0, np.nan))]
    forms += [np.where(frames > last, np.nan, walks.round(1))]
    # Cells of one shape, which differ in height or in the time of a pulse.
    forms += [(smooth[:, :1] * np.exp(-frames / 9) + rng.normal(0, 0.3, walks.shape)).round()]
    forms += [
        (100 * np.exp(-(((frames - last) / 3) ** 2)) + rng.normal(0, 0.3, walks.shape)).round()
    ]
    for tracks in forms:
        assert join_relatives(tracks.astype(float), y, None) is None
