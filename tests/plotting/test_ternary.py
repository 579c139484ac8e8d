from types import SimpleNamespace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import dirichlet

from skcompo import CompositionalMaxEnt, LogitNormalCompositional
from skcompo.plotting import TernaryDensityDisplay


@pytest.mark.parametrize("density", [CompositionalMaxEnt, LogitNormalCompositional])
def test_reordered_corners_keep_density_dots_and_names_together(density, odd_labels, drawn_texts):
    names = odd_labels[:3]
    X = pd.DataFrame(100 * dirichlet([2, 4, 9]).rvs(200, random_state=0), columns=names)
    model, parts = density().fit(X), [names[2], names[0], names[1]]
    display = TernaryDensityDisplay.from_estimator(model, X, parts=parts, n_draws=200, zoom=False)
    grid = pd.DataFrame(display.grid, columns=parts)[names]
    assert_allclose(display.density, np.exp(model.score_samples(grid)))
    assert_allclose(display.data, X[parts] / 100)
    ax = display.ax_
    assert [ax.get_tlabel(), ax.get_llabel(), ax.get_rlabel()] == parts
    assert_allclose(display.dots_.get_offsets()[:, 1], X[parts[0]] / 100)
    assert set(names) <= set(drawn_texts(display))


@pytest.mark.parametrize("shape", [[1, 1, 1], [3, 4, 6], [300, 400, 600]])
def test_three_of_many_parts_get_their_true_density(shape):
    """Three parts of a Dirichlet are Dirichlet again, which is flat up to the sides for ones."""
    law = dirichlet([*shape, 0.5, 0.5])
    model = SimpleNamespace(
        fit=None,
        __sklearn_is_fitted__=lambda: True,
        __sklearn_tags__=CompositionalMaxEnt().__sklearn_tags__,
        couplings_=None,
        n_features_in_=5,
        mean_=law.mean(),
        sample=law.rvs,
    )
    display = TernaryDensityDisplay.from_estimator(model, n_draws=8000)
    exact = dirichlet(shape).pdf(display.grid.T)
    assert np.abs(display.density - exact).sum() < 0.1 * exact.sum()
    assert (display.ax_.get_tlim()[0] > 0.1) == (shape[0] == 300)


def test_takes_the_place_of_ordinary_axes_and_skips_rows_without_the_three():
    X = dirichlet(np.ones(5)).rvs(50, random_state=0)
    X[7, :3] = 0
    figure, axes = plt.subplots(1, 2)
    model = LogitNormalCompositional().fit(X)
    display = TernaryDensityDisplay.from_estimator(
        model, X, parts=[0, 1, 2], n_draws=100, ax=axes[1]
    )
    assert figure.axes == [axes[0], display.ax_, display.colorbar_.ax]
    assert len(display.data) == 49
    with pytest.raises(ValueError, match="3 different parts"):
        TernaryDensityDisplay.from_estimator(model, parts=["x0", 0, 1])
