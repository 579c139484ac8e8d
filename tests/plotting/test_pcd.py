import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from skcompo import ChannelCapacity
from skcompo.information import compare_responses
from skcompo.plotting import PCDDifferenceDisplay, PCDDisplay


def filled_fractions(pies):
    """Each slice's area over that of a whole pie, by the shoelace formula."""
    outlines = [path.vertices[:-1] - path.vertices[0] for path in pies.get_paths()]
    areas = [abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2 for x, y in map(np.transpose, outlines)]
    return np.array(areas) / (np.pi * np.sum(outlines[0][1] ** 2))


def test_pies_are_filled_to_the_pcd_in_dose_order(cells):
    channel = ChannelCapacity().fit(*cells)
    display, table = PCDDisplay.from_estimator(channel), channel.pcd_table()
    assert [text.get_text() for text in display.ax_.get_yticklabels()] == ["0.5ng", "2ng", "10ng"]
    expected = table.to_numpy()[np.tril_indices(3, -1)]
    assert_allclose(filled_fractions(display.pies_), expected, atol=0.003)
    assert [text.get_text() for text in display.ax_.texts] == [f"{p:.2f}" for p in expected]


def test_difference_is_first_less_second(cells):
    X, y = cells
    signal, noise = (ChannelCapacity().fit(X[:, [column]], y) for column in (0, 1))
    gain = (signal.pcd_table() - noise.pcd_table()).to_numpy()[np.tril_indices(3, -1)]
    for first, second, sign in [(signal, noise, 1), (noise, signal, -1)]:
        pies = PCDDifferenceDisplay.from_estimators(first, second).pies_
        assert_allclose(pies.get_array(), sign * gain)
        assert_allclose(filled_fractions(pies), gain, atol=0.003)
        assert pies.norm(0) == 0.5
    with pytest.raises(ValueError, match="inputs must be the same"):
        PCDDifferenceDisplay.from_estimators(signal, ChannelCapacity().fit(X, np.char.upper(y)))


def test_only_clear_differences_are_bold(cells):
    for second, weight in [([1], "bold"), ([0], "normal")]:
        comparison = compare_responses(ChannelCapacity(), *cells, [0], second, n_resamples=5)
        texts = PCDDifferenceDisplay.from_comparison(comparison).ax_.texts
        assert [text.get_fontweight() for text in texts] == 3 * [weight]


def test_labels_stay_text_and_tables_must_agree(odd_labels, drawn_texts):
    table = pd.DataFrame(np.full((4, 4), 0.7), columns=odd_labels)
    assert set(odd_labels) <= set(drawn_texts(PCDDisplay(table).plot()))
    with pytest.raises(ValueError, match="in one order"):
        PCDDifferenceDisplay(table, table[odd_labels[::-1]]).plot()


def test_many_inputs_become_a_heat_map():
    display = PCDDisplay(np.full((127, 127), 0.8)).plot()
    assert display.pies_.get_array().compressed().tolist() == [0.8] * 127 * 126
    assert not display.ax_.texts


@pytest.mark.parametrize("size", [2, 3, 31])
def test_a_pair_without_a_value_is_left_empty(size):
    full = np.full((size, size), 0.9)
    gapped = full - 0.2
    gapped[0, 1] = gapped[1, 0] = np.nan
    n_pairs = size * (size - 1) // 2 - 1
    for display in (PCDDisplay(gapped).plot(), PCDDifferenceDisplay(full, gapped).plot()):
        display.figure_.draw_without_rendering()
        assert display.pies_.get_array().count() == (2 * n_pairs if size > 30 else n_pairs)
        assert len(display.ax_.texts) == (0 if size > 30 else n_pairs)
        assert all(len(layer.get_paths()) == n_pairs for layer in display.ax_.collections)
        assert np.isfinite(display.pies_.get_clim()).all()


def test_a_comparison_with_an_empty_pair_has_a_table_and_a_picture(cells):
    comparison = compare_responses(ChannelCapacity(), *cells, 0, 1, n_resamples=3)
    for estimate in (comparison.first.pcd, comparison.second.pcd, comparison.pcd_difference):
        for matrix in vars(estimate).values():
            matrix[0, 1] = matrix[1, 0] = np.nan
    assert comparison.to_frame()["value"].isna().tolist() == [False] * 3 + [True, False, False]
    assert len(PCDDifferenceDisplay.from_comparison(comparison).ax_.texts) == 2
