import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GroupKFold, KFold
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

from skcompo import ChannelCapacity
from skcompo._utils.study_design import StudyDesign
from skcompo.information import compare_responses, confidence_interval, synergy
from tests.information.studies import shifted, wells

SLEMI = ChannelCapacity(method="slemi")


@pytest.mark.parametrize("fraction", [0.5, 0.8])
def test_errors_match_the_spread_between_studies(fraction):
    models = [ChannelCapacity(method="slemi").fit(*shifted(200, seed=seed)) for seed in range(150)]
    result = confidence_interval(SLEMI, *shifted(200), fraction=fraction, n_resamples=150)
    assert result.capacity.value == pytest.approx(models[0].capacity_)
    for estimate, spread in [
        (result.capacity, np.std([model.capacity_ for model in models])),
        (result.mutual_information, np.std([model.mutual_information_ for model in models])),
        (result.pcd, np.std([model.pcd_ for model in models], axis=0)),
    ]:
        assert_allclose(estimate.standard_error, spread, rtol=0.25)


def test_the_default_method_agrees_with_its_own_error():
    X, y = shifted(200)
    model = ChannelCapacity().fit(X, y)
    result = confidence_interval(model, X, y, n_resamples=40)
    assert result.capacity.value == model.capacity_
    assert result.capacity.standard_error == pytest.approx(model.capacity_se_, rel=0.3)
    assert result.capacity.low < model.capacity_ < result.capacity.high


def test_groups_are_drawn_whole_and_widen_the_interval():
    X, y, groups = wells(shift=2, n_columns=1)
    grouped = confidence_interval(SLEMI, X, y, groups=groups, n_resamples=40).mutual_information
    pooled = confidence_interval(SLEMI, X, y, n_resamples=40).mutual_information
    assert grouped.standard_error > 2 * pooled.standard_error
    rows, scale = StudyDesign(y, groups).subsample(0.8, np.random.default_rng(0))
    assert set(np.bincount(groups[rows])) == {0, 30}
    assert np.bincount(y[rows]).tolist() == [150] * 3
    assert scale == pytest.approx(np.sqrt(5))


def test_replicates_that_span_the_inputs_are_drawn_whole():
    y, groups = np.repeat([0, 1, 2], 40), np.r_[np.arange(80) % 5, np.arange(40) % 3]
    for seed in range(20):
        rows, _ = StudyDesign(y, groups).subsample(0.6, np.random.default_rng(seed))
        assert_array_equal(rows, np.flatnonzero(np.isin(groups, groups[rows])))
        assert len(set(groups[rows][y[rows] == 2])) >= 2


@pytest.mark.parametrize(
    "model", [SLEMI, ChannelCapacity(), ChannelCapacity(GaussianNB())], ids=repr
)
def test_workers_do_not_change_the_result(model):
    serial = confidence_interval(model, *shifted(), n_resamples=4).to_frame()
    with parallel_config(n_jobs=2):
        assert confidence_interval(model, *shifted(), n_resamples=4).to_frame().equals(serial)
    assert confidence_interval(model, *shifted(), n_resamples=4, n_jobs=2).to_frame().equals(serial)
    assert (
        not confidence_interval(model, *shifted(), n_resamples=4, random_state=1)
        .to_frame()
        .equals(serial)
    )
    assert not hasattr(model, "n_features_in_")


def test_results_are_labelled_in_dose_order_and_show_progress(capsys):
    X, y = shifted()
    labels = np.array(["2ng", "10ng", "100ng"])[y]
    result = confidence_interval(SLEMI, X, labels, n_resamples=5, verbose=1)
    assert "Subsamples" in capsys.readouterr().err
    assert_allclose(result.pcd.value, ChannelCapacity(method="slemi").fit(X, labels).pcd_table())
    frame = result.to_frame()
    assert frame["quantity"].tolist() == ["capacity", "mutual_information", *["pcd"] * 3]
    assert frame.loc[3, ["input_a", "input_b", "value"]].tolist() == [
        "2ng",
        "100ng",
        result.pcd.value[0, 2],
    ]


def test_a_paired_difference_is_sharper_than_its_parts():
    X, y = shifted(400, n_columns=3)
    X[:, 1] += 0.4 * y
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    result = compare_responses(SLEMI, frame, y, ["a", "b"], "a", n_resamples=50)
    difference = result.capacity_difference
    assert difference.value == pytest.approx(
        result.first.capacity.value - result.second.capacity.value
    )
    assert (
        difference.standard_error
        < np.hypot(result.first.capacity.standard_error, result.second.capacity.standard_error) / 2
    )
    assert difference.low > 0
    assert (result.pcd_difference.low[0, 1:] > 0).all()
    backwards = compare_responses(SLEMI, X, y, 0, slice(2), n_resamples=50).capacity_difference
    assert backwards.high == pytest.approx(-difference.low)
    noise = compare_responses(ChannelCapacity(), X, y, [0, 2], [0], n_resamples=10)
    assert noise.capacity_difference.low <= 1e-9 and noise.capacity_difference.high >= -1e-9
    assert len(result.to_frame()) == 6


def test_both_sets_use_the_same_cells_and_ignore_other_columns():
    X, y = shifted(100, n_columns=3)
    X[:10, 1] = X[20:60, 2] = np.nan
    with pytest.warns(UserWarning, match="Dropped 10 of"):
        result = compare_responses(SLEMI, X, y, 1, 0, n_resamples=2)
    expected = ChannelCapacity(method="slemi").fit(X[10:, :1], y[10:]).capacity_
    assert result.second.capacity.value == pytest.approx(expected)


def test_numbers_mean_names_where_columns_are_named_by_numbers():
    X, y = shifted(n_columns=3)
    frame = pd.DataFrame(X, columns=[2, 0, 30])
    assert compare_responses(SLEMI, frame, y, 2, 0, n_resamples=2).capacity_difference.value > 0.3
    with pytest.raises(ValueError, match="first holds 1, which is no column"):
        compare_responses(SLEMI, frame, y, 1, 0)


def test_columns_that_are_not_compared_may_hold_text():
    X, y = shifted()
    frame = pd.DataFrame({"well": "A1", "a": X[:, 0], "b": X[:, 1], "kind": ["u", "v"] * 90})
    model = ChannelCapacity(method="slemi", side_variables=[3])
    result = compare_responses(model, frame, y, "a", 2, n_resamples=2)
    expected = model.set_params(side_variables="kind").fit(frame[["a", "kind"]], y).capacity_
    assert result.first.capacity.value == pytest.approx(expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fraction": 1.0}, "fraction must lie"),
        ({"confidence_level": 95}, "confidence_level must lie"),
        ({"n_resamples": 0}, "at least 2"),
        ({"n_resamples": 1}, "at least 2"),
        ({"groups": np.arange(180) // 30}, "Input 0 has 2 group.* 3 are needed for subsampling"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        confidence_interval(SLEMI, *shifted(), **options)


def test_bad_arguments():
    with pytest.raises(TypeError, match="must be a ChannelCapacity"):
        confidence_interval(make_pipeline(SLEMI), *shifted())
    with pytest.raises(ValueError, match="second holds 'b'"):
        compare_responses(SLEMI, *shifted(), 0, "b")
    with pytest.raises(ValueError, match="first selects no response"):
        compare_responses(SLEMI, *shifted(), [], 0)


def test_a_splitter_may_need_more_groups_than_a_subsample_has():
    X, y = shifted(200)
    model, groups = ChannelCapacity(cv=GroupKFold(5)), np.arange(len(y)) % 5
    result = confidence_interval(model, X, y, groups=groups, n_resamples=5)
    assert result.capacity.value == pytest.approx(model.fit(X, y, groups).capacity_)
    assert 0 < result.capacity.standard_error < 0.2


def test_an_unseeded_splitter_pairs_equal_columns_and_names_can_be_sliced():
    X, y = shifted()
    table = pd.DataFrame(np.c_[X, X], columns=list("abcd"))
    model = ChannelCapacity(cv=KFold(3, shuffle=True))
    result = compare_responses(model, table, y, slice("a", "b"), slice("c", None), n_resamples=3)
    assert result.capacity_difference.value == pytest.approx(0, abs=1e-9)
    assert result.capacity_difference.standard_error == pytest.approx(0, abs=1e-9)


def test_an_interval_stays_open_when_no_cell_is_misread():
    X, y = shifted(100, 2, 1, 30)
    result = confidence_interval(ChannelCapacity(), X, y, n_resamples=30)
    # With 1% of cells misread, one study in seven of this size would show none.
    assert 0.95 < result.pcd.low[0, 1] < 0.99
    assert 0.9 < result.capacity.low < 0.96
    assert ChannelCapacity().fit(X, y).capacity_se_ > 0.02


def test_few_wells_do_not_rule_out_a_weak_signal():
    well = np.arange(800) // 50
    y, truth, covered = well % 4, 0.108, []  # The capacity of the two end doses, by quadrature.
    for seed in range(25):
        generator = np.random.default_rng(seed)
        X = generator.normal(0.3 * y + generator.normal(0, 0.5, 16)[well])[:, None]
        result = confidence_interval(ChannelCapacity(), X, y, groups=well, n_resamples=8).capacity
        covered.append(result.low <= truth <= result.high < 1.2)
    assert sum(covered) >= 23


def test_an_interval_on_many_cells_of_noise_stays_narrow():
    result = confidence_interval(ChannelCapacity(), *shifted(1000, shift=0), n_resamples=10)
    assert result.capacity.low == 0 < result.capacity.high < 0.01


def test_a_comparison_has_the_mutual_information_at_the_given_distribution():
    X, y = shifted(150)
    model = ChannelCapacity(input_distribution=[6, 1, 1])
    result = compare_responses(model, X, y, 0, 1, n_resamples=5)
    first, second = (model.fit(X[:, [k]], y).mutual_information_ for k in (0, 1))
    assert result.mutual_information_difference.value == pytest.approx(first - second)
    table = result.to_frame("mutual_information").set_index("quantity")
    assert table.loc["mutual_information_first", "value"] == pytest.approx(first)
    with pytest.raises(ValueError, match="quantity must be"):
        result.to_frame("bits")


@pytest.mark.parametrize("noise", [0, 0.15])
def test_exclusive_or_is_all_synergy(noise):
    generator = np.random.default_rng(0)
    switches = generator.integers(2, size=(600, 2))
    X, y = generator.normal(switches, noise), switches[:, 0] ^ switches[:, 1]
    result = synergy(ChannelCapacity(), X, y, 0, 1, n_resamples=5)
    assert result.value == pytest.approx(1, abs=0.02)
    assert 0.9 < result.low < result.value <= result.high


@pytest.mark.parametrize("second", ["a", "copy"])
def test_a_repeated_column_is_all_redundancy(second):
    X, y = shifted(300, n_columns=1)
    model = ChannelCapacity(input_distribution=[2, 1, 1])
    table = pd.DataFrame({"a": X[:, 0], "copy": X[:, 0]})
    result = synergy(model, table, y, "a", second, n_resamples=10)
    assert result.value == pytest.approx(-model.fit(X, y).mutual_information_, abs=0.005)
    assert result.standard_error == pytest.approx(model.mutual_information_se_, rel=0.6)
    assert result.high < 0


def test_markers_that_report_separate_bits_have_no_synergy():
    y = np.arange(1200) % 4
    tracks = np.random.default_rng(0).normal(np.c_[y % 2, y // 2][:, None], 1, (1200, 3, 2))
    result = synergy(ChannelCapacity(), tracks, y, 0, 1, n_resamples=10)
    assert result.low < 0 < result.high < result.low + 0.1
