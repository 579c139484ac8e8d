"""A fitted density on the triangle of three parts."""

from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist
from sklearn.utils import check_scalar

from skcompo._density.reading import block_membership
from skcompo._utils.columns import find_each
from skcompo._utils.extras import import_extra
from skcompo._utils.pipelines import fitted_density
from skcompo._utils.typing import Floats, Seed, Table
from skcompo.plotting._models import draw_like, modelled_table, score_shares
from skcompo.plotting._style import AS_TEXT, Axes, add_colorbar, as_texts, base_font, ensure_axes

_DIVISIONS = 60


class TernaryDensityDisplay:
    """A density over three parts as shaded contours, with the data as dots.

    Parameters
    ----------
    grid : array of shape (n_points, 3)
        Evenly spread compositions. The picture covers the smallest triangle that holds them.
    density : array of shape (n_points,)
        The density at each.
    data : array of shape (n_samples, 3), default=None
        Compositions to draw as dots.
    labels : sequence of 3, default=None
        The parts at the top, left and right corners.

    Attributes
    ----------
    figure_, ax_, contours_, dots_, colorbar_ : matplotlib objects
        What :meth:`plot` drew. ``dots_`` is None without data.

    Examples
    --------
    >>> from skcompo import CompositionalMaxEnt
    >>> from skcompo.datasets import make_lotka_volterra
    >>> from skcompo.plotting import TernaryDensityDisplay
    >>> X = make_lotka_volterra(200, random_state=0).data
    >>> TernaryDensityDisplay.from_estimator(CompositionalMaxEnt().fit(X), X).data.shape
    (200, 3)
    """

    def __init__(
        self,
        grid: ArrayLike,
        density: ArrayLike,
        *,
        data: ArrayLike | None = None,
        labels: Iterable[Any] | None = None,
    ) -> None:
        self.grid = grid
        self.density = density
        self.data = data
        self.labels = labels

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Table = None,
        *,
        parts: Sequence[Any] | None = None,
        zoom: bool = True,
        n_draws: int = 4000,
        random_state: Seed = 0,
        **options: Any,
    ) -> Self:
        """Draw a fitted density, and the data if given.

        A model of three parts and no covariates is evaluated exactly. Of any other, the picture
        shows how three parts share their own total, smoothed from the model's draws. Rows in which
        all three are 0 have no place in it.

        Parameters
        ----------
        estimator : fitted density, or a Pipeline or search that holds one
            The model.
        X : table of shape (n_samples, n_parts), default=None
            Data, as ``fit`` takes them.
        parts : sequence of 3 names or positions, default=None
            The top, left and right corners. By default, the parts with the largest mean shares.
        zoom : bool, default=True
            Where the model and the data fill a small part of the triangle, show just that.
        n_draws : int, default=4000
            Draws from the model.
        random_state : int, Generator or RandomState, default=0
            Seeds them.
        **options
            Passed to :meth:`plot`.
        """
        check_scalar(n_draws, "n_draws", Integral, min_val=100)
        density, names = fitted_density(estimator)
        largest = np.sort(np.argsort(-density.mean_, kind="stable")[:3])
        corners = largest if parts is None else find_each(parts, names, len(names), "parts")
        if len(corners) != 3 or len(set(corners)) != 3:
            raise ValueError(f"A triangle needs 3 different parts; got {list(names[corners])}.")
        if not block_membership(density)[corners].all(axis=0).any():
            raise ValueError(
                f"The parts {list(names[corners])} are in different blocks, so their ratios mean "
                "nothing. Pass three parts of one block."
            )
        shares, like = (None, {}) if X is None else modelled_table(estimator, X)
        like.pop("depth", None)  # The density is that of the shares behind any counts.
        draws = _subcomposition(draw_like(density, like, n_draws, random_state), corners)
        data = None if shares is None else _subcomposition(shares, corners)
        grid = _grid(_lowest_shares(draws, data) if zoom else np.zeros(3))
        if density.n_features_in_ == 3:
            values = np.exp(score_shares(density, grid[:, np.argsort(corners)]))
        else:
            values = _smooth(draws, grid)
        return cls(grid, values, data=data, labels=names[corners]).plot(**options)

    def plot(self, ax: Axes = None, *, cmap: Any = "Blues", **dot_style: Any) -> Self:
        """Draw the triangle.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw; by default a new figure. Ordinary axes are replaced by ternary ones.
        cmap : str or Colormap, default="Blues"
            The density's colours.
        **dot_style
            Passed to ``scatter``.
        """
        labels = as_texts(self.labels, 3)
        grid, density = np.asarray(self.grid, dtype=float), np.asarray(self.density, dtype=float)
        ax = _ternary_axes(ax)
        lowest = _lower_limits(grid)
        ax.set_ternary_min(*lowest)

        # A spike, as the logit-normal has at its corners, would leave the rest one flat colour.
        top = min(density.max(), 2 * np.quantile(density, 0.995))
        levels = import_extra("matplotlib.ticker").MaxNLocator(10).tick_values(0, top)
        self.contours_ = ax.tricontourf(
            *grid.T,
            density,
            levels=levels,
            cmap=cmap,
            extend="max" if density.max() > levels[-1] else "neither",
        )
        self.colorbar_ = add_colorbar(ax, self.contours_, "model density", gap=0.1)
        self.dots_ = None
        if self.data is not None:
            data = np.asarray(self.data, dtype=float)
            size = np.clip(120 / np.sqrt(max(len(data), 1)), 1, 14)
            style = {
                "s": size,
                "color": "#E69F00",
                "edgecolors": "#4D3500",
                "linewidths": size / 25,
            }
            self.dots_ = ax.scatter(
                *data.T, **{**style, "rasterized": len(data) > 5000, **dot_style}
            )
        for axis, label in zip((ax.taxis, ax.laxis, ax.raxis), labels, strict=True):
            axis.set_label_text(label, **AS_TEXT)
            axis.set_label_position("tick1")
            axis.set_label_rotation_mode("horizontal" if len(label) <= 3 else "axis")
            axis.set_major_locator(import_extra("matplotlib.ticker").MaxNLocator(5))
        ax.tick_params(labelsize=0.9 * base_font(), labelrotation="horizontal")
        self.ax_, self.figure_ = ax, ax.figure
        return self


def _ternary_axes(ax: Axes) -> Axes:
    import_extra("mpltern")  # Importing it registers the projection.
    if ax is None or ax.name == "ternary":
        return ensure_axes(ax, (5.4, 4.2), projection="ternary")
    figure, place = ax.figure, ax.get_subplotspec()
    if place is None:
        raise ValueError("Create these axes with projection='ternary', after importing mpltern.")
    ax.remove()
    return figure.add_subplot(place, projection="ternary")


def _subcomposition(shares: ArrayLike, corners: ArrayLike) -> Floats:
    three = np.asarray(shares)[:, np.asarray(corners)]
    three = three[three.sum(axis=1) > 0]
    return three / three.sum(axis=1, keepdims=True)


def _lowest_shares(draws: Floats, data: Floats | None) -> Floats:
    """The sides of a triangle around the points, unless that is most of the whole one."""
    lowest = (draws if data is None else np.vstack([draws, data])).min(axis=0)
    side = 1 - lowest.sum()
    return np.maximum(lowest - 0.03 * side, 0) if side < 0.6 else np.zeros(3)


def _grid(lowest: Floats) -> Floats:
    """A lattice over the triangle, just inside its sides, where a logit-normal has no density."""
    top, rest = np.triu_indices(_DIVISIONS + 1)
    steps = np.column_stack([top, rest - top, _DIVISIONS - rest]) + 0.05
    return lowest + (1 - lowest.sum()) * steps / steps.sum(axis=1, keepdims=True)


def _lower_limits(grid: Floats) -> Floats:
    lowest = grid.min(axis=0)
    return np.where(lowest < 0.002 * (1 - lowest.sum()), 0, lowest)


def _smooth(draws: Floats, grid: Floats) -> Floats:
    """A Gaussian kernel estimate, divided by the kernel's mass inside the triangle."""
    side = 1 - grid.min(axis=0).sum()
    spacing = side / _DIVISIONS
    # Scott's rule, but never narrower than the lattice can show.
    bandwidth = np.cov(draws[:, :2].T) / len(draws) ** (1 / 3) + spacing**2 / 6 * (
        3 * np.eye(2) - 1
    )
    whiten = np.linalg.cholesky(np.linalg.inv(bandwidth))

    def kernel_sum(points: Floats) -> Floats:
        blocks = np.array_split(points[:, :2] @ whiten, len(points) // 1000 + 1)
        distances = (cdist(grid[:, :2] @ whiten, block, "sqeuclidean") for block in blocks)
        return np.sum([np.exp(-squares / 2).sum(axis=1) for squares in distances], axis=0)

    estimate = kernel_sum(draws) / kernel_sum(grid)
    return estimate / (estimate.mean() * side**2 / 2)
