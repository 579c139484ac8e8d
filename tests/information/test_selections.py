import numpy as np
import pandas as pd
import pytest

from skcompo import ChannelCapacity
from skcompo.information import compare_responses
from skcompo.information._selections import find_responses

MINUTES = range(0, 61, 5)
PAIRS = [(marker, time) for marker in ("ERK", "AKT") for time in MINUTES]
FORMS = {
    "marker, time": lambda marker, time: (marker, time),
    "time, marker": lambda marker, time: (time, marker),
    "marker, text": lambda marker, time: (marker, str(time)),
    "marker, t": lambda marker, time: (marker, f"t{time}"),
    "flat": "{}_{}min".format,
    "brackets": "{} ({} min)".format,
}


def find(selection, labels):
    table = pd.DataFrame(columns=pd.Index(labels) if isinstance(labels, list) else labels)
    return find_responses(selection, table, np.empty(0, dtype=int), "first").tolist()


def chosen(selection, form):
    pairs = sorted(PAIRS, key=lambda pair: str(FORMS[form](*pair)))
    return {pairs[k] for k in find(selection, [FORMS[form](*pair) for pair in pairs])}


def at(*times):
    return {pair for pair in PAIRS if pair[1] in times}


@pytest.mark.parametrize("form", FORMS)
def test_a_marker_selects_all_its_times(form):
    assert chosen("ERK", form) == set(PAIRS[:13])
    assert chosen(["AKT", "ERK"], form) == set(PAIRS)
    with pytest.raises(ValueError, match="first holds 'p38'"):
        chosen("p38", form)


@pytest.mark.parametrize("form", ["marker, time", "time, marker", "marker, text"])
def test_among_bare_times_a_number_is_a_time(form):
    assert chosen(slice(20, 60), form) == at(*range(20, 61))
    assert chosen(slice(0, 15), form) == at(0, 5, 10, 15)
    assert chosen(slice(50, None), form) == at(50, 55, 60)
    assert chosen([10, 45.0], form) == at(10, 45)
    for selection in (slice(0, 12), slice(18, 62), 3):
        with pytest.raises(ValueError, match="none of its times"):
            chosen(selection, form)


@pytest.mark.parametrize("form", ["marker, t", "flat", "brackets"])
def test_among_text_times_a_number_is_a_position(form):
    labels = [FORMS[form](*pair) for pair in PAIRS]
    assert find(10, labels) == [10]
    assert find(slice(0, 5), labels) == [0, 1, 2, 3, 4]
    with pytest.raises(ValueError, match="beyond the last position"):
        find(slice(20, 60), labels)


@pytest.mark.parametrize(
    ("labels", "selection", "expected"),
    [
        (["0", "10", "15", "5"], slice(0, 10), [0, 3, 1]),
        (["0", "10", "15", "5"], slice(10, 0, -1), [0, 3, 1]),
        ([("a", "t0"), ("a", "t10"), ("a", "t5")], slice("t0", "t5"), [0, 2]),
        ([("a", "t0"), ("a", "t10"), ("a", "t5")], slice(("a", "t0"), ("a", "t5")), [0, 2]),
        ([pair[::-1] for pair in PAIRS], slice(0, 5), [0, 1, 13, 14]),
        ([(marker, time) for marker in "ab" for time in ("pre", "0", "5")], 5, [2, 5]),
        ([0, 1, 2], slice(1, 3), [1, 2]),
        (["0h", "1 day", "area"], 2, [2]),
        (["0h", "1 day", "area"], slice(2, None), [2]),
        (pd.to_timedelta([0, 1, 2], "h"), slice(np.timedelta64(1, "h")), [0, 1]),
        (PAIRS, -1, [25]),
        (PAIRS, slice(55, -1), [11, 24]),
        (PAIRS, slice(-2, None), [24, 25]),
        ([*PAIRS, ("area", "")], "area", [26]),
        (["0", "1", "2"], slice(0, 2), [0, 1]),
        (["0h", "1h", "day 1"], 1, [1]),
        (["t0", "t5", "t10"], [0, 2], [0, 2]),
        (["x0", "x1", "x2"], slice(0, 2), [0, 1]),
        (["CD1d", "CD4", "CD8"], slice(0, 2), [0, 1]),
        (["ERK", "AKT", "p38"], 1, [1]),
        (["ERK", "ERK_0", "ERK_5"], "ERK", [0]),
        (pd.to_timedelta([0, 1, 2], "h"), slice(0, 2), [0, 1]),
    ],
)
def test_other_selections(labels, selection, expected):
    assert find(selection, labels) == expected


@pytest.mark.parametrize(
    ("labels", "selection"),
    [
        ([15, 20, 25], slice(0, 2)),
        ([15, 20, 25], 1),
        ([-10, -5, 0, 5], slice(-3, 5)),
        (PAIRS, 3),
        (pd.MultiIndex.from_product([[1, 2], [0, 1, 2]], names=["dye", "time"]), 1),
        (pd.MultiIndex.from_product([[1, 2], [0, 1, 2]], names=["dye", "time"]), slice(1, 2)),
        (["15", "30", "1h"], slice("15", "30")),
    ],
)
def test_doubtful_selections_are_refused(labels, selection):
    with pytest.raises(ValueError, match=r"first holds|in doubt"):
        find(selection, labels)


def test_late_against_early_with_two_markers():
    y, is_late = np.arange(300) % 3, [marker == "ERK" and time > 30 for marker, time in PAIRS]
    values = np.random.default_rng(0).normal(np.outer(y, is_late))
    table = pd.DataFrame(values, columns=pd.Index(PAIRS))
    times, model = table.columns.get_level_values(1), ChannelCapacity(method="slemi")
    found, expected = (
        compare_responses(model, table, y, *sets, n_resamples=2).capacity_difference
        for sets in [(slice(20, 60), slice(0, 15)), (times >= 20, times <= 15)]
    )
    assert found == expected
    assert found.value > 0.5
