import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline

from skcompo import LogitNormalCompositional
from skcompo.datasets import make_logit_normal
from skcompo.plotting import MomentsDisplay
from skcompo.preprocessing import PrevalenceFilter


def test_the_right_model_lies_on_the_diagonal_after_its_preprocessing():
    shares = make_logit_normal(3000, 5, spread=0.5, random_state=0).data
    X = np.column_stack([np.zeros(3000), 100 * shares])
    model = make_pipeline(PrevalenceFilter(), LogitNormalCompositional()).fit(X)
    display = MomentsDisplay.from_estimator(model, X)
    expected = shares.mean(axis=0), shares.std(axis=0), np.corrcoef(shares.T)[np.triu_indices(5, 1)]
    for dots, values, error in zip(display.dots_, expected, [0.01, 0.01, 0.06], strict=True):
        across, up = dots.get_offsets().T
        assert_allclose(across, values)
        assert_allclose(up, values, atol=error)


@pytest.mark.parametrize("smallest", [0, 1e-12, 0.1])
def test_every_part_stays_in_view_and_the_worst_is_named(smallest, odd_labels, drawn_texts):
    mean = np.array([0.001, 0.3, 0.6, smallest])
    display = MomentsDisplay(
        data_mean=mean,
        model_mean=mean * [300, 1, 1, 1],
        data_covariance=np.diag(mean**2),
        model_covariance=np.diag(mean**2),
        labels=odd_labels,
    ).plot()
    assert set(drawn_texts(display)) & set(odd_labels) == {odd_labels[0]}
    on_page = display.axes_[0].transData.transform(display.dots_[0].get_offsets())
    assert all(display.axes_[0].bbox.contains(*dot) for dot in on_page)


def test_overlaid_displays_share_limits_and_panels_must_match():
    def display(size):
        return MomentsDisplay(
            data_mean=[0.5, 0.5],
            model_mean=[0.5, 0.5],
            data_covariance=size * np.eye(2),
            model_covariance=size * np.eye(2),
        )

    (ax,) = display(0.1).plot(moments="covariance").axes_
    display(0.001).plot(ax, moments="covariance")
    assert ax.get_xlim() == ax.get_ylim()
    assert ax.get_xlim()[1] > 0.1
    with pytest.raises(ValueError, match="3 panels, but ax holds 1"):
        display(1).plot(ax)


def test_one_empty_axes_is_divided_into_the_panels():
    figure, (left, right) = plt.subplots(1, 2)
    moments = {"data_mean": [0.5, 0.5], "model_mean": [0.4, 0.6]}
    display = MomentsDisplay(**moments, data_covariance=np.eye(2), model_covariance=np.eye(2))
    display.plot(right)
    assert display.figure_ is figure and display.ax_ is display.axes_[0]
    starts = [panel.get_position().x0 for panel in display.axes_]
    assert left.get_position().x1 < starts[0] < starts[1] < starts[2]
