import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

from skcompo import LogitNormalCompositional
from skcompo.datasets import make_logit_normal
from skcompo.plotting import InteractionDisplay
from skcompo.preprocessing import ZeroReplacer


def test_shows_each_kind_under_names_that_passed_through_a_pipeline(odd_labels, drawn_texts):
    X = pd.DataFrame(make_logit_normal(60, 4, random_state=0).data, columns=odd_labels)
    pipeline = make_pipeline(ZeroReplacer(), LogitNormalCompositional()).fit(X)
    K, pairs = pipeline[-1].interactions_, ~np.eye(4, dtype=bool)
    expected = {
        "auto": pipeline[-1].partial_correlations_,
        "couplings": pipeline[-1].couplings_,
        "interactions": K,
        "centered": K - K.sum() / 12,
    }
    for kind, matrix in expected.items():
        display = InteractionDisplay.from_estimator(pipeline, kind=kind)
        assert_allclose(display.image_.get_array().compressed(), matrix[pairs])
    assert set(odd_labels) <= set(drawn_texts(display))


def test_three_parts_show_k_because_their_couplings_vanish():
    model = LogitNormalCompositional().fit(make_logit_normal(60, 3, random_state=0).data)
    display = InteractionDisplay.from_estimator(model)
    assert display.colorbar_.ax.get_ylabel() == "interaction K"
    assert display.image_.get_array()[0, 1] == model.interactions_[0, 1]


@pytest.mark.parametrize("scale", ["log", "linear"])
@pytest.mark.parametrize("size", [0, 1e-9, 1, 1e9])
def test_zero_is_the_middle_colour_and_signs_mirror(scale, size):
    matrix = size * np.array([[99, 5, -0.1], [5, 99, 0], [-0.1, 0, 99]])
    norm = InteractionDisplay(matrix).plot(scale=scale).image_.norm
    assert norm(0) == pytest.approx(0.5)
    assert norm(0.1 * size) + norm(-0.1 * size) == pytest.approx(1)
    assert norm.vmax == (5 * size or 1)
    assert matrix[0, 0] == 99 * size


def test_clustering_moves_labels_with_their_values():
    chain = np.eye(6, k=1) + np.eye(6, k=-1)
    shuffle = [3, 0, 5, 1, 4, 2]
    frame = pd.DataFrame(chain[np.ix_(shuffle, shuffle)], columns=shuffle)
    display = InteractionDisplay(frame).plot(cluster=True)
    assert "".join(t.get_text() for t in display.ax_.get_xticklabels()) in ("012345", "543210")
    assert_array_equal(display.image_.get_array().data, chain)


@pytest.mark.parametrize("n_parts", [3, 127])
def test_every_label_is_readable(n_parts, assert_readable):
    labels = [f"Bacteroides {part}" for part in range(n_parts)]
    display = InteractionDisplay(make_logit_normal(1, n_parts).network, labels=labels).plot()
    ticks = display.ax_.get_xticklabels() + display.ax_.get_yticklabels()
    assert_readable(display.figure_, ticks, 2 * labels)


def test_small_axes_label_every_few_parts():
    _, ax = plt.subplots(figsize=(3, 3))
    InteractionDisplay(np.ones((127, 127))).plot(ax)
    assert 10 < len(ax.get_xticks()) < 60
    assert [int(text.get_text()) for text in ax.get_xticklabels()] == list(ax.get_xticks())


@pytest.mark.parametrize("layout", [None, "constrained", "tight"])
def test_the_colour_bar_stays_inside_the_users_figure(layout):
    figure, ax = plt.subplots(figsize=(4.5, 4), layout=layout)
    display = InteractionDisplay(np.ones((3, 3))).plot(ax)
    figure.draw_without_rendering()
    assert display.colorbar_.ax.get_tightbbox().x1 <= figure.bbox.x1 + 1


def test_refuses_with_the_cause():
    with pytest.raises(NotFittedError):
        InteractionDisplay.from_estimator(LogitNormalCompositional())
    with pytest.raises(ValueError, match="square"):
        InteractionDisplay(np.ones((2, 3))).plot()
    with pytest.raises(ValueError, match="3 labels, but 2"):
        InteractionDisplay(np.ones((2, 2)), labels="abc").plot()
    with pytest.raises(ValueError, match="'a' and 'b' is nan"):
        InteractionDisplay([[0, np.nan], [1, 0]], labels="ab").plot()
    with pytest.raises(ValueError, match="scale must be one of"):
        InteractionDisplay(np.ones((2, 2))).plot(scale="symlog")
