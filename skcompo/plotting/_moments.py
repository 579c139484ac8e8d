"""A model's moments against those of the data."""

from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_scalar

from skcompo._utils.pipelines import fitted_density
from skcompo._utils.typing import Floats, Seed, Table
from skcompo.plotting._models import draw_like, modelled_table
from skcompo.plotting._style import (
    AS_TEXT,
    BLUE,
    GREY,
    Axes,
    as_texts,
    base_font,
    check_choice,
    ensure_panels,
    open_frame,
)

_TITLES = {
    "mean": "mean share",
    "sd": "standard deviation",
    "covariance": "covariance",
    "correlation": "correlation",
}
# Closure leaves a constant part with a standard deviation of rounding errors.
_CONSTANT = 1e-12


class MomentsDisplay:
    """The model's moments against the data's. A model that fits puts every dot on the diagonal.

    Parameters
    ----------
    data_mean, model_mean : array of shape (n_parts,)
        Mean shares.
    data_covariance, model_covariance : array of shape (n_parts, n_parts)
        Covariances of the shares.
    labels : sequence, default=None
        The parts' names. The part furthest from the diagonal is named in the picture.

    Attributes
    ----------
    figure_ : matplotlib Figure
        What :meth:`plot` drew on.
    axes_, dots_ : list
        The axes and the dots of each panel. ``ax_`` is the first.

    Examples
    --------
    >>> from skcompo import CompositionalMaxEnt
    >>> from skcompo.datasets import make_maxent
    >>> from skcompo.plotting import MomentsDisplay
    >>> X = make_maxent(200, 6, random_state=0).data
    >>> len(MomentsDisplay.from_estimator(CompositionalMaxEnt().fit(X), X).axes_)
    3
    """

    def __init__(
        self,
        *,
        data_mean: ArrayLike,
        model_mean: ArrayLike,
        data_covariance: ArrayLike,
        model_covariance: ArrayLike,
        labels: Iterable[Any] | None = None,
    ) -> None:
        self.data_mean = data_mean
        self.model_mean = model_mean
        self.data_covariance = data_covariance
        self.model_covariance = model_covariance
        self.labels = labels

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Table,
        *,
        n_draws: int = 4000,
        random_state: Seed = 0,
        **options: Any,
    ) -> Self:
        """Compare draws from a fitted density with the data.

        The draws have the depths and the covariates of the data. Rows with gaps are left out.

        Parameters
        ----------
        estimator : fitted density, or a Pipeline or search that holds one
            The model.
        X : table of shape (n_samples, n_parts)
            Data, as ``fit`` takes them.
        n_draws : int, default=4000
            Draws from the model. They leave an error near ``1 / sqrt(n_draws)`` in a correlation.
        random_state : int, Generator or RandomState, default=0
            Seeds them.
        **options
            Passed to :meth:`plot`.
        """
        check_scalar(n_draws, "n_draws", Integral, min_val=2)
        density, names = fitted_density(estimator)
        shares, like = modelled_table(estimator, X)
        draws = draw_like(density, like, n_draws, random_state)
        return cls(
            data_mean=shares.mean(axis=0),
            model_mean=draws.mean(axis=0),
            data_covariance=np.cov(shares.T, bias=True),
            model_covariance=np.cov(draws.T),
            labels=names,
        ).plot(**options)

    def plot(
        self,
        ax: Axes = None,
        *,
        moments: str | Sequence[str] = ("mean", "sd", "correlation"),
        **dot_style: Any,
    ) -> Self:
        """Draw one panel for each moment.

        Parameters
        ----------
        ax : matplotlib Axes or a sequence of them, default=None
            One for each moment, or one to divide; by default those of a new figure. Pass another
            display's ``axes_`` to lay two models over each other.
        moments : str or sequence of str, default=("mean", "sd", "correlation")
            Any of those, and ``"covariance"``, which includes the variances. A part that is
            constant has no correlations.
        **dot_style
            Passed to ``scatter``.
        """
        moments = [moments] if isinstance(moments, str) else moments
        for moment in moments:
            check_choice("moments", moment, _TITLES)
        labels = as_texts(self.labels, np.size(self.data_mean))
        self.axes_ = ensure_panels(ax, len(moments), (3.2, 3.3))
        self.dots_ = []
        for moment, panel in zip(moments, self.axes_, strict=True):
            data = _moment(moment, self.data_mean, self.data_covariance)
            model = _moment(moment, self.model_mean, self.model_covariance)
            size = np.clip(200 / np.sqrt(len(data)), 2, 30)
            style = {"s": size, "color": BLUE, "linewidths": 0, "alpha": min(0.3 + size / 25, 0.9)}
            style.update(rasterized=len(data) > 5000, **dot_style)
            self.dots_.append(panel.scatter(data, model, **style))
            _frame(panel, moment)
            if moment in ("mean", "sd"):
                _name_worst(panel, data, model, labels)
        self.ax_, self.figure_ = self.axes_[0], self.axes_[0].figure
        return self


def _moment(moment: str, mean: ArrayLike, covariance: ArrayLike) -> Floats:
    matrix = np.asarray(covariance, dtype=float)
    sd = np.sqrt(matrix.diagonal())
    sd[sd < _CONSTANT * np.asarray(mean)] = 0
    if moment == "mean":
        return np.asarray(mean, dtype=float)
    if moment == "sd":
        return sd
    if moment == "covariance":
        return matrix[np.triu_indices(len(sd))]
    sd[sd == 0] = np.nan
    return (matrix / np.outer(sd, sd))[np.triu_indices(len(sd), 1)]


def _frame(ax: Axes, moment: str) -> None:
    """Equal axes around all their dots, and wide enough that noise alone does not fill them."""
    values = np.concatenate([np.ravel(dots.get_offsets().data) for dots in ax.collections])
    values = values[np.isfinite(values)]
    positive = values[values > 0]
    if moment in ("mean", "sd") and positive.size and positive.max() > 30 * positive.min():
        if len(positive) == len(values):
            ax.set(xscale="log", yscale="log")
            limits = positive.min() / 1.5, positive.max() * 1.5
        else:
            for set_scale in (ax.set_xscale, ax.set_yscale):
                set_scale("symlog", linthresh=10 ** np.floor(np.log10(positive.min())))
            limits = -positive.min() / 10, positive.max() * 1.5
    else:
        low, high = values.min(initial=0), values.max(initial=0)
        margin = 0.08 * (high - low) or 1
        limits = low - margin, high + margin
        ax.locator_params(nbins=5)
    ax.plot([0, 1], [0, 1], transform=ax.transAxes, color=GREY, linewidth=0.8, zorder=0)
    ax.set(xlim=limits, ylim=limits, xlabel="data", ylabel="model", title=_TITLES[moment])
    ax.set_box_aspect(1)
    open_frame(ax)


def _name_worst(ax: Axes, data: Floats, model: Floats, labels: list[str]) -> None:
    position = (ax.transScale + ax.transLimits).transform(np.column_stack([data, model]))
    miss = np.abs(position[:, 1] - position[:, 0])
    worst = miss.argmax()
    if miss[worst] > 0.04:
        leftwards = position[worst, 0] > 0.5
        ax.annotate(
            labels[worst],
            (data[worst], model[worst]),
            (-4 if leftwards else 4, 0),
            textcoords="offset points",
            ha="right" if leftwards else "left",
            va="center",
            fontsize=base_font(),
            **AS_TEXT,
        )
