from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import skcompo
from skcompo import ChannelCapacity
from skcompo.plotting import ConfusionDisplay, FractionalResponseDisplay

DOSES = ["0.5ng", "2ng", "10ng"]


def test_the_confusion_matrix_is_in_dose_order(cells):
    model = ChannelCapacity().fit(*cells)
    counts = model.confusion_matrix_[np.ix_([0, 2, 1], [0, 2, 1])]
    display = ConfusionDisplay.from_estimator(model)
    assert [text.get_text() for text in display.ax_.get_yticklabels()] == DOSES
    assert_allclose(display.image_.get_array(), counts / 100)
    texts = ConfusionDisplay.from_estimator(model, normalize=False).ax_.texts
    assert [int(text.get_text()) for text in texts] == counts.ravel().tolist()


def test_the_band_is_one_unit_high_with_the_higher_doses_above_the_curve(cells):
    model = ChannelCapacity().fit(*cells)
    display = FractionalResponseDisplay.from_estimator(model)
    curve = model.fractional_response_[[0, 2, 1]]
    assert_allclose(display.line_.get_ydata(), curve)
    corners = [band.get_paths()[0].vertices for band in display.bands_]
    for dose in range(3):
        heights = [own[own[:, 0] == dose, 1] for own in corners]
        assert heights[dose].max() == pytest.approx(curve[dose])
        assert heights[-1].max() - heights[0].min() == pytest.approx(1)


def test_labels_stay_text(odd_labels, drawn_texts):
    for display in (
        ConfusionDisplay(np.eye(4), inputs=odd_labels),
        FractionalResponseDisplay([1, 2, 3, 4], np.eye(4), inputs=odd_labels),
    ):
        assert set(odd_labels) <= set(drawn_texts(display.plot()))


def test_what_cannot_be_drawn_is_explained():
    old = skcompo.load(Path(__file__).parents[1] / "saved_models" / "format_1" / "capacity.pkl")
    assert ConfusionDisplay.from_estimator(old).confusion_matrix.sum() == 180
    with pytest.raises(ValueError, match="Fit it again"):
        FractionalResponseDisplay.from_estimator(old)
    with pytest.raises(ValueError, match="a row and a column for each input"):
        ConfusionDisplay(np.ones((2, 3))).plot()


def test_stimuli_without_an_order_are_not_shaded_as_doses():
    def colors(inputs):
        display = FractionalResponseDisplay([1, 2, 3], np.eye(3), inputs=inputs).plot()
        return np.array([band.get_facecolor()[0, :3] for band in display.bands_])

    assert_allclose(colors(["control", "10 nM", "1 uM"]), colors([0, 1, 10]))
    assert not np.allclose(colors(["IL-1", "LPS", "TNF"]), colors([0, 1, 10]), atol=0.1)
