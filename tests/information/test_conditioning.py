import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

from skcompo import ChannelCapacity
from tests.information.studies import shifted

untested = pytest.mark.filterwarnings("ignore:Input . was hardly ever applied")


def batches(agreement, shift, seed=0):
    """A batch that equals the input in this share of the cells."""
    X, y = shifted(300, 4, 1, shift, seed)
    generator = np.random.default_rng(seed + 1)
    batch = np.where(generator.random(len(y)) < agreement, y, generator.integers(4, size=len(y)))
    return np.c_[X, batch], y


def sign_flips(n_cells=300, seed=0):
    """The response rises with the input in one type of cell, and falls in the other."""
    X, y = shifted(n_cells, 2, 1, 2, seed)
    kind = np.arange(len(y)) % 2
    return np.where(kind, 1, -1) * (X[:, 0] - 1), kind, y


@pytest.mark.parametrize("method", ["heldout", "slemi"])
def test_the_published_example(read_table, method):
    table = read_table("side_variable")
    model = ChannelCapacity(method=method, side_variables="sideVar")
    model.fit(table[["sideVar", "response"]], table["signal"])
    assert model.capacity_ == pytest.approx(0.67, abs=0.03)


@pytest.mark.parametrize(
    "classifier", [None, LogisticRegression(), KNeighborsClassifier(15)], ids=repr
)
@pytest.mark.parametrize("agreement", [0.7, 0.95, 1])
@untested
def test_a_batch_that_predicts_the_dose_adds_nothing(classifier, agreement):
    X, y = batches(agreement, shift=0)
    X[:, 0] += X[:, 1]
    assert ChannelCapacity(classifier).fit(X, y).capacity_ > 0.4
    assert ChannelCapacity(classifier, side_variables=[1]).fit(X, y).capacity_ < 0.03


@pytest.mark.parametrize("kind", [int, float, str])
def test_many_numbered_batches_are_categories(kind):
    generator = np.random.default_rng(0)
    batch = np.arange(1500) // 50
    y = np.where(
        generator.random(1500) < 0.7,
        generator.integers(3, size=30)[batch],
        generator.integers(3, size=1500),
    )
    response = 2 * generator.normal(size=30)[batch] + generator.normal(size=1500)
    X = pd.DataFrame({"response": response, "batch": batch.astype(kind)})
    assert ChannelCapacity(side_variables="batch").fit(X, y).capacity_ < 0.02


def test_a_measurement_in_whole_numbers_is_a_quantity():
    X, y = shifted(1000, 2, 2, 2)
    X[:, 1] = np.round(20 * X[:, 1])
    X[:, 0] += X[:, 1] / 7
    assert ChannelCapacity(side_variables=1).fit(X, y).capacity_ == pytest.approx(0.486, abs=0.04)


def test_a_batch_cannot_be_both_held_out_and_conditioned_on():
    X, y = batches(0, shift=1)
    model = ChannelCapacity(side_variables=1)
    with pytest.raises(ValueError, match="not as both"):
        model.fit(X, y, groups=X[:, 1])
    assert model.fit(X, y, groups=np.arange(len(y)) // 20).capacity_ > 0.6


@untested
def test_a_numeric_predictor_of_the_dose_adds_nothing():
    X, y = shifted(300, 4, 2, 3)
    assert ChannelCapacity(side_variables=0).fit(X, y).capacity_ < 0.02


@untested
def test_doses_run_in_turn_over_time_add_nothing():
    time = np.arange(1800.0)
    y = (time // 50 % 3).astype(int)
    X = np.c_[y + np.random.default_rng(0).normal(size=len(y)), 1.7e9 + time]
    assert ChannelCapacity(side_variables=1).fit(X, y).capacity_ < 0.03


def stepped(n_axes, n_steps, n_idle, shift, seed=0):
    """A time, or a place on a plate, that sets the response's level and most of the doses."""
    generator = np.random.default_rng(seed)
    place = generator.random((3000, n_axes))
    block = (place * n_steps).astype(int) @ n_steps ** np.arange(n_axes)
    usual = generator.integers(3, size=n_steps**n_axes)[block]
    y = np.where(generator.random(3000) < 0.8, usual, generator.integers(3, size=3000))
    X = np.c_[2 * usual + shift * y, place, np.zeros((3000, n_idle))]
    X[:, [0, *range(1 + n_axes, X.shape[1])]] += generator.normal(size=(3000, 1 + n_idle))
    return X, y


@pytest.mark.parametrize("layout", [(1, 36, 0), (2, 8, 0), (1, 24, 2)])
@untested
def test_steps_in_a_numeric_side_variable_add_nothing_and_hide_little(layout):
    model = ChannelCapacity(side_variables=slice(1, None))
    assert model.fit(*stepped(*layout, shift=0)).capacity_ < 0.03
    X, y = stepped(*layout, shift=1.5)
    model.fit(X[:2400], y[:2400])
    assert 0.55 < model.capacity_ < 0.76 + 2 * model.capacity_se_  # The truth, by quadrature.
    assert model.score(X[2400:], y[2400:]) == pytest.approx(model.mutual_information_, abs=0.15)


def plates(n_plates, n_wells, shift, seed=0):
    """Plates with their own levels, and ``n_wells`` wells of 100 cells for each of 4 doses."""
    generator = np.random.default_rng(seed)
    well = np.arange(n_plates * n_wells * 400) // 100
    y, plate = well % 4, well // (4 * n_wells)
    response = shift * (y - 1.5) + 2 * generator.normal(size=n_plates)[plate]
    return np.c_[response + generator.normal(size=len(y)), plate], y, well


@pytest.mark.parametrize("classifier", [None, LogisticRegression()], ids=repr)
@pytest.mark.parametrize("layout", [(6, 1), (3, 1), (2, 1), (4, 2)])
def test_wells_can_be_held_out_given_their_plate(classifier, layout):
    X, y, well = plates(*layout, shift=1.5)
    model = ChannelCapacity(classifier, side_variables=1).fit(X, y, groups=well)
    assert model.capacity_ == pytest.approx(1.018, abs=0.08)  # By quadrature.
    assert np.diag(model.pcd_, 1) == pytest.approx(0.773, abs=0.05)
    assert np.mean(model.estimator_.predict(X if classifier is None else one_hot(X)) == y) > 0.6
    assert model.score(X, y) == pytest.approx(model.mutual_information_, abs=0.08)
    X, y, well = plates(*layout, shift=0)
    assert model.fit(X, y, groups=well).capacity_ < 0.02


@pytest.mark.parametrize("seed", range(5))
def test_no_fold_holds_out_a_whole_plate(seed):
    X, y, well = plates(6, 1, shift=2)
    kept = y < 2
    model = ChannelCapacity(side_variables=1, random_state=seed)
    capacity = model.fit(X[kept], y[kept], groups=well[kept]).capacity_
    assert capacity == pytest.approx(0.486, abs=0.06)


@pytest.mark.parametrize("is_per_well", [False, True])
def test_a_quantity_beside_the_plate_takes_nothing_away(is_per_well):
    X, y, well = plates(6, 1, shift=1.5)
    quantity = np.random.default_rng(1).normal(size=len(y))[well if is_per_well else slice(None)]
    model = ChannelCapacity(side_variables=[1, 2]).fit(np.c_[X, quantity], y, groups=well)
    assert model.capacity_ == pytest.approx(1.018, abs=0.08)


def one_hot(X):
    return np.c_[X[:, 0], X[:, [1]] == np.unique(X[:, 1])]


def test_wells_can_be_held_out_where_plates_read_the_dose_differently():
    X, y, well = plates(4, 2, shift=1.5)
    X[:, 0] *= np.where(X[:, 1] % 2, 1, -1)
    model = ChannelCapacity(side_variables=1).fit(X, y, groups=well)
    assert model.capacity_ == pytest.approx(1.018, abs=0.08)


@pytest.mark.parametrize("wells_in_group", [1, 4])
def test_a_quantity_measured_once_a_well_takes_nothing_away(wells_in_group):
    X, y, well = plates(1, 6, shift=1.5)
    X[:, 1] = np.random.default_rng(1).normal(size=24)[well]
    X[:, 0] += 2 * X[:, 1]
    model = ChannelCapacity(side_variables=1).fit(X, y, groups=well // wells_in_group)
    assert model.capacity_ == pytest.approx(1.018, abs=0.08)


@untested
def test_a_quantity_that_goes_with_the_dose_of_each_well_adds_nothing():
    well, capacities = np.arange(1800) // 50, []
    for generator in map(np.random.default_rng, range(3)):
        density = generator.normal(2.0 * (np.arange(36) % 3))[well]
        X = np.c_[generator.normal(2 * density), density]
        capacities.append(ChannelCapacity(side_variables=1).fit(X, well % 3, well).capacity_)
    assert max(capacities) < 0.03


def test_four_wells_can_be_given_their_plates_but_not_a_quantity_each():
    X, y, well = plates(2, 1, shift=2)
    X, y, well = X[y < 2], y[y < 2], well[y < 2]
    model = ChannelCapacity(side_variables=1).fit(X, y, groups=well)
    assert model.capacity_ == pytest.approx(0.486, abs=0.12)
    assert model.score(X, y) == pytest.approx(0.486, abs=0.12)
    X[:, 1] = np.array([0.3, 0.9, 0, 0, 1.1, 0.4])[well]
    with pytest.raises(ValueError, match="too few groups for these side variables"):
        model.fit(X, y, groups=well)


def test_inputs_are_compared_only_where_both_were_applied():
    generator = np.random.default_rng(0)
    plate = generator.integers(3, size=1800)
    y = np.where(generator.random(1800) < 0.5, 0, plate + 1)  # A control and one treatment a plate.
    X = np.c_[3 * (y > 0) + generator.normal(size=1800), plate]
    with pytest.warns(UserWarning, match="hardly ever applied at the side values of 6.%"):
        pcd = ChannelCapacity(side_variables=1).fit(X, y).pcd_
    assert pcd[0, 1:] == pytest.approx(0.933, abs=0.03)  # The normal distribution at 1.5.
    assert np.isnan(pcd[1:, 1:]).all()


@untested
def test_treatments_that_act_alike_are_not_told_apart_by_their_plates():
    generator = np.random.default_rng(0)
    plate = generator.integers(3, size=900)
    y = np.where(generator.random(900) < 0.5, 0, plate + 1)
    X = np.c_[generator.normal(8 * (y > 0)), plate]
    assert ChannelCapacity(side_variables=1).fit(X, y).capacity_ < 1  # Treated, or not.


def test_a_batch_takes_nothing_from_a_real_signal():
    X, y = batches(0.6, shift=1)
    model = ChannelCapacity(side_variables=[1]).fit(X, y)
    assert model.capacity_ == pytest.approx(ChannelCapacity().fit(X[:, :1], y).capacity_, abs=0.08)


def test_every_form_of_a_category_gives_the_same():
    response, kind, y = sign_flips()
    text = np.array(["a", "b"])[kind]
    frame = pd.DataFrame({"r": response, "k": text})
    tables = [
        (np.c_[response, kind], -1),
        (frame, "k"),
        (frame.astype({"k": "category"}), ["k"]),
        (frame.to_numpy(), [1]),
        (frame.to_numpy().tolist(), [1]),
        (frame.assign(k=kind == 1), [False, True]),
        (pl.DataFrame({"r": response, "k": text}), "k"),
        (pl.DataFrame({"r": response, "k": pl.Series(text, dtype=pl.Categorical)}), "k"),
    ]
    capacities = [ChannelCapacity(side_variables=side).fit(X, y).capacity_ for X, side in tables]
    assert np.ptp(capacities) < 1e-9
    assert capacities[0] == pytest.approx(0.486, abs=0.07)
    assert ChannelCapacity().fit(response[:, None], y).capacity_ < 0.01


def test_a_numeric_side_variable_changes_how_the_response_is_read():
    X, y = shifted(1000, 2, 2, 2)
    X[:, 0] += 3 * X[:, 1]
    assert ChannelCapacity(side_variables=1).fit(X, y).capacity_ == pytest.approx(0.486, abs=0.04)


def test_new_cells_are_scored_given_their_side_variables():
    def table(seed):
        response, kind, y = sign_flips(1000, seed)
        return pd.DataFrame({"k": np.array(["a", "b"])[kind], "r": response}), y

    model = ChannelCapacity(side_variables="k").fit(*table(0))
    X, y = table(1)
    assert model.score(X, y) == pytest.approx(0.486, abs=0.05)
    assert np.mean(model.estimator_.predict(X) == y) > 0.8
    X.loc[0, "k"], X.loc[1, "k"] = None, "unseen"
    assert model.predict_proba(X[:2]) == pytest.approx(0.5, abs=0.1)


def test_a_gap_in_a_side_variable_drops_the_row():
    response, kind, y = sign_flips()
    X = pd.DataFrame({"r": response, "k": pd.array(kind, dtype="Int64")})
    X.loc[3, "k"] = pd.NA
    with pytest.warns(UserWarning, match="Dropped 1 of"):
        assert ChannelCapacity(side_variables="k").fit(X, y).n_dropped_.tolist() == [1, 0]
    with pytest.raises(ValueError, match="row 3, a side variable"):
        ChannelCapacity(LogisticRegression(), side_variables="k", nan_policy="pass").fit(X, y)


@pytest.mark.parametrize(
    ("side", "message"), [("nope", "'nope', which is no column"), ([0, 1], "Every column")]
)
def test_bad_side_variables(side, message):
    with pytest.raises(ValueError, match=message):
        ChannelCapacity(side_variables=side).fit(*shifted())


def test_text_that_looks_like_decimals_names_categories():
    X, y = batches(0.5, 1)
    plain, dotted = (
        pd.DataFrame({"response": X[:, 0], "batch": [form.format(int(b)) for b in X[:, 1]]})
        for form in ("batch {}", "1.{}")
    )
    model = ChannelCapacity(side_variables="batch")
    assert model.fit(dotted, y).capacity_ == model.fit(plain, y).capacity_


def test_the_side_estimator_can_be_replaced():
    X, y = stepped(1, 36, 0, shift=0)
    model = ChannelCapacity(side_variables=1, side_estimator=KNeighborsClassifier(15)).fit(X, y)
    assert model.capacity_ < 0.03
    assert model.score(X, y) < 0.1
    # One that is blind to the steps lets them pass for signal.
    assert model.set_params(side_estimator=LogisticRegression()).fit(X, y).capacity_ > 0.1


def test_dynamics_are_read_given_the_type_of_cell():
    generator = np.random.default_rng(0)
    y, kind = generator.integers(2, size=(2, 600))
    periods = np.where(y == kind, 4, 7)[:, None]
    waves = np.sin(2 * np.pi * np.arange(24) / periods + generator.uniform(0, 7, (600, 1)))
    X = pd.DataFrame(generator.normal(waves, 0.5)).add_prefix("t").assign(kind=kind)
    assert ChannelCapacity(side_variables="kind").fit(X, y).capacity_ > 0.95
    assert ChannelCapacity().fit(X.drop(columns="kind"), y).capacity_ < 0.02
