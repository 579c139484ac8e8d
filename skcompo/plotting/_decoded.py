"""What the cells of each dose were decoded as: the confusion matrix and the fractional response."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from skcompo._utils.labels import have_an_order
from skcompo._utils.tables import column_labels
from skcompo._utils.typing import Floats
from skcompo.plotting._models import fitted_channel
from skcompo.plotting._style import (
    Axes,
    add_colorbar,
    add_legend,
    as_texts,
    dose_colors,
    ensure_axes,
    label_categories,
    label_square,
    open_frame,
    size_in_points,
    text_width,
)

# Smaller numbers could not be read, so a crowded matrix has only its colours.
_SMALLEST_NUMBERS = 5.0
_MOST_DOSES_IN_A_LEGEND = 12


class ConfusionDisplay:
    """Which input the cells of each input were decoded as.

    Parameters
    ----------
    confusion_matrix : array or DataFrame of shape (n_inputs, n_inputs)
        Counts of cells by true input (rows) and decoded input (columns), in the order to draw.
    inputs : sequence, default=None
        The inputs' labels; by default a DataFrame's columns.

    Attributes
    ----------
    figure_, ax_, image_, colorbar_ : matplotlib objects
        What :meth:`plot` drew.

    Examples
    --------
    >>> from skcompo import ChannelCapacity
    >>> from skcompo.datasets import make_dose_response
    >>> from skcompo.plotting import ConfusionDisplay
    >>> cells = make_dose_response(60, family="normal", random_state=0)
    >>> model = ChannelCapacity().fit(cells.data, cells.target)
    >>> ConfusionDisplay.from_estimator(model).confusion_matrix.sum(axis=1)
    array([60, 60, 60, 60, 60])
    """

    def __init__(self, confusion_matrix: ArrayLike, *, inputs: Iterable[Any] | None = None) -> None:
        self.confusion_matrix = confusion_matrix
        self.inputs = inputs

    @classmethod
    def from_estimator(cls, estimator: Any, **options: Any) -> Self:
        """Draw a fitted :class:`~skcompo.ChannelCapacity`; ``options`` go to :meth:`plot`."""
        channel, order = fitted_channel(estimator)
        counts = channel.confusion_matrix_[np.ix_(order, order)]
        return cls(counts, inputs=channel.classes_[order]).plot(**options)

    def plot(self, ax: Axes = None, *, normalize: bool = True, cmap: Any = "Blues") -> Self:
        """Draw the matrix.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw; by default a new figure.
        normalize : bool, default=True
            Show each row as shares of its cells, and not as counts.
        cmap : str or Colormap, default="Blues"
        """
        values, labels = _read_square(self.confusion_matrix, self.inputs)
        if normalize:
            values = values / np.maximum(values.sum(axis=1, keepdims=True), 1e-300)
        side = np.clip(1.4 + 0.38 * len(labels), 3.4, 10) + text_width(labels, 8) / 72
        ax = ensure_axes(ax, (side + 1, side))
        self.image_ = ax.imshow(values, cmap=cmap, vmin=0, vmax=1 if normalize else None)
        label_square(ax, labels)
        ax.set(xlabel="decoded as", ylabel="input")

        texts = [format(value, ".2f" if normalize else ".0f") for value in values.ravel()]
        width, height = size_in_points(ax)
        font = min(10, 0.8 * min(0.9 * width, height) / len(labels) / text_width(texts, 1.15))
        if font >= _SMALLEST_NUMBERS:
            is_dark = self.image_.to_rgba(values)[..., :3] @ [0.3, 0.6, 0.1] < 0.5
            for (row, column), text in zip(np.ndindex(values.shape), texts, strict=True):
                color = "white" if is_dark[row, column] else "black"
                ax.text(column, row, text, ha="center", va="center", fontsize=font, color=color)
        name = "share of the input's cells" if normalize else "cells"
        self.colorbar_ = add_colorbar(ax, self.image_, name)
        self.ax_, self.figure_ = ax, ax.figure
        return self


class FractionalResponseDisplay:
    """The fractional response curve, with a band that shows how cells differ at each dose.

    The curve is 1 at the lowest dose. At each further dose it rises by the share of cells that
    respond as they do at no lower dose. The band around it is one unit high, and stands for all the
    cells of a dose. Its colours say which dose their responses are most typical of: the dose itself
    or a lower one below the curve, and a higher one above it.

    Parameters
    ----------
    curve : array of shape (n_inputs,)
        The fractional response, from the lowest dose to the highest.
    typical_shares : array of shape (n_inputs, n_inputs), default=None
        Of each dose's cells (rows), the share that is typical of each dose (columns). Without it
        there is no band.
    inputs : sequence, default=None
        The doses' labels.

    Attributes
    ----------
    figure_, ax_, line_ : matplotlib objects
        What :meth:`plot` drew.
    bands_ : list
        The band of each dose.

    References
    ----------
    Nienaltowski et al. (2021). Fractional response analysis reveals logarithmic cytokine responses
    in cellular populations. Nature Communications 12.

    Examples
    --------
    >>> from skcompo import ChannelCapacity
    >>> from skcompo.datasets import make_dose_response
    >>> from skcompo.plotting import FractionalResponseDisplay
    >>> cells = make_dose_response(500, family="normal", random_state=0)
    >>> model = ChannelCapacity().fit(cells.data, cells.target)
    >>> FractionalResponseDisplay.from_estimator(model).curve.round(1)
    array([1. , 1.4, 1.8, 2.1, 2.5])
    """

    def __init__(
        self,
        curve: ArrayLike,
        typical_shares: ArrayLike | None = None,
        *,
        inputs: Iterable[Any] | None = None,
    ) -> None:
        self.curve = curve
        self.typical_shares = typical_shares
        self.inputs = inputs

    @classmethod
    def from_estimator(cls, estimator: Any, **options: Any) -> Self:
        """Draw a fitted :class:`~skcompo.ChannelCapacity`; ``options`` go to :meth:`plot`."""
        channel, order = fitted_channel(estimator)
        if not hasattr(channel, "fractional_response_"):
            raise ValueError(
                "This model was saved by release 0.1.0, which did not keep the fractional "
                "response. Fit it again."
            )
        curve, shares = channel.fractional_response_, channel.typical_shares_[np.ix_(order, order)]
        return cls(curve[order], shares, inputs=channel.classes_[order]).plot(**options)

    def plot(self, ax: Axes = None, *, cmap: Any = None, **line_style: Any) -> Self:
        """Draw on ``ax``, or on a new figure. ``line_style`` goes to ``plot``.

        ``cmap`` colours the band. By default doses get shades of "viridis", and other stimuli get
        distinct colours.
        """
        curve = np.asarray(self.curve, dtype=float)
        labels, places = as_texts(self.inputs, len(curve)), np.arange(len(curve))
        ax = ensure_axes(ax, (np.clip(3.5 + 0.3 * len(labels), 5, 12), 3.8))
        self.bands_ = []
        if self.typical_shares is not None:
            shares, _ = _read_square(self.typical_shares, labels)
            tops = shares.cumsum(axis=1)
            tops += (curve - tops.diagonal())[:, None]
            is_ordered = self.inputs is None or have_an_order(np.array(list(self.inputs)))
            colors = dose_colors(len(labels), cmap, ordered=is_ordered)
            self.bands_ = [
                ax.fill_between(places, top - share, top, color=color, alpha=0.75, lw=0)
                for top, share, color in zip(tops.T, shares.T, colors, strict=True)
            ]
            keyed = places[:: -(-len(labels) // _MOST_DOSES_IN_A_LEGEND)][::-1]
            handles, texts = [self.bands_[k] for k in keyed], [labels[k] for k in keyed]
            beside = {"loc": "center left", "bbox_to_anchor": (1, 0.5), "labelspacing": 0.3}
            add_legend(ax, handles, texts, title="typical of", **beside)
        style = {"color": "black", "marker": "o", "markersize": 4, **line_style}
        (self.line_,) = ax.plot(places, curve, **style)
        label_categories(ax.xaxis, labels, size_in_points(ax)[0])
        ax.set(xlabel="dose", ylabel="cumulative fraction of cells")
        ax.set_ylim(0, 1.04 * ax.dataLim.y1)
        open_frame(ax)
        self.ax_, self.figure_ = ax, ax.figure
        return self


def _read_square(matrix: ArrayLike, inputs: Iterable[Any] | None) -> tuple[Floats, list[str]]:
    values = np.array(matrix, dtype=float)
    if values.ndim != 2 or len(values) != values.shape[1]:
        raise ValueError(f"Expected a row and a column for each input; got shape {values.shape}.")
    return values, as_texts(column_labels(matrix) if inputs is None else inputs, len(values))
