import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skcompo import ChannelCapacity
from skcompo.information import PermutationTest
from skcompo.plotting import CapacityCurveDisplay, InputDistributionDisplay, PermutationNullDisplay


def test_curves_and_bands_are_those_of_the_result(cells):
    display = CapacityCurveDisplay.from_estimator(ChannelCapacity(), *cells, times=[5, 30])
    for kind in ("point", "series"):
        estimate = getattr(display.curve, kind)
        assert_allclose(display.lines_[kind].get_xydata().T, [[5, 30], estimate.value])
        band = display.bands_[kind].get_paths()[0].vertices
        assert set(band[:, 1]) == {*estimate.low, *estimate.high}
    display.plot(display.ax_, kind="point", label="mutant", color="black")
    assert len(display.ax_.get_legend().get_texts()) == 3
    assert display.ax_.get_ylim()[1] > display.curve.series.high.max()


def test_bars_follow_dose_order_through_a_pipeline(cells):
    pipeline = make_pipeline(StandardScaler(), ChannelCapacity()).fit(*cells)
    display = InputDistributionDisplay.from_estimator(pipeline)
    assert [text.get_text() for text in display.ax_.get_xticklabels()] == ["0.5ng", "2ng", "10ng"]
    assert_allclose(display.bars_.datavalues, pipeline[-1].optimal_input_distribution_[[0, 2, 1]])
    with pytest.raises(TypeError, match="got StandardScaler"):
        InputDistributionDisplay.from_estimator(pipeline[0])


def test_input_labels_stay_text(odd_labels, drawn_texts):
    display = InputDistributionDisplay([0.25] * 4, inputs=odd_labels).plot()
    assert set(odd_labels) <= set(drawn_texts(display))


@pytest.mark.parametrize("null", [np.zeros(99), np.linspace(0, 0.02, 99), np.array([0.3])])
@pytest.mark.parametrize("observed", [0.0, 0.01, 2.0])
def test_the_null_shows_every_permutation_and_the_observed_value(null, observed):
    display = PermutationNullDisplay(PermutationTest(observed, null, 0.01, "stimulus")).plot()
    low, high = display.ax_.get_xlim()
    assert display.bars_.datavalues.sum() == len(null)
    assert display.bars_[0].get_width() > (high - low) / 100
    assert low < display.line_.get_segments()[0][0, 0] == observed < high


def test_mutual_information_is_drawn_at_text_times_to_scale(cells):
    X, y = pd.DataFrame(cells[0], columns=["t120", "t15"]), cells[1]
    display = CapacityCurveDisplay.from_estimator(
        ChannelCapacity(), X, y, quantity="mutual_information"
    )
    expected = [[15, 120], display.curve.point_mutual_information.value]
    assert_allclose(display.lines_["point"].get_xydata().T, expected)
    assert display.ax_.get_ylabel() == "mutual information (bits)"
