"""Capacity against time, the input distribution that reaches it, and its permutation null."""

from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from skcompo import information
from skcompo._utils.extras import import_extra
from skcompo._utils.typing import Table
from skcompo.information import CapacityCurve, PermutationTest
from skcompo.plotting._models import fitted_channel
from skcompo.plotting._style import (
    BLUE,
    GREY,
    RED,
    Axes,
    add_legend,
    as_texts,
    band_outline,
    check_choice,
    ensure_axes,
    label_categories,
    open_frame,
    place_times,
    size_in_points,
)

_CURVES = {
    "series": {"label": "series up to this time", "color": RED, "marker": "s"},
    "point": {"label": "this time alone", "color": BLUE, "marker": "o"},
}
_QUANTITIES = {"capacity": "capacity (bits)", "mutual_information": "mutual information (bits)"}


class CapacityCurveDisplay:
    """Capacity or mutual information against time, with confidence bands.

    Parameters
    ----------
    curve : CapacityCurve
        The result of :func:`~skcompo.information.capacity_curve`.

    Attributes
    ----------
    figure_, ax_ : matplotlib objects
        What :meth:`plot` drew on.
    lines_, bands_ : dict
        The line and the band of each kind drawn.

    Examples
    --------
    >>> from skcompo import ChannelCapacity
    >>> from skcompo.datasets import make_dose_response
    >>> from skcompo.plotting import CapacityCurveDisplay
    >>> cells = make_dose_response(60, family="pulse", random_state=0)
    >>> X, y = cells.data, cells.target
    >>> display = CapacityCurveDisplay.from_estimator(ChannelCapacity(), X[:, :3], y)
    >>> list(display.lines_)
    ['series', 'point']
    """

    def __init__(self, curve: CapacityCurve) -> None:
        self.curve = curve

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Table,
        y: ArrayLike,
        *,
        ax: Axes = None,
        quantity: str = "capacity",
        **options: Any,
    ) -> Self:
        """Run :func:`~skcompo.information.capacity_curve` with these ``options``, and draw it."""
        import_extra("matplotlib")  # Fail now, not after the fits.
        check_choice("quantity", quantity, _QUANTITIES)
        return cls(information.capacity_curve(estimator, X, y, **options)).plot(
            ax, quantity=quantity
        )

    def plot(
        self,
        ax: Axes = None,
        *,
        kind: str | Sequence[str] = ("series", "point"),
        quantity: str = "capacity",
        **line_style: Any,
    ) -> Self:
        """Draw the curves. Those drawn earlier on the same axes stay in the key.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw; by default a new figure.
        kind : str or sequence of str, default=("series", "point")
            The series up to each time, each time point alone, or both.
        quantity : {"capacity", "mutual_information"}, default="capacity"
            The second is at the estimator's ``input_distribution``.
        **line_style
            Passed to ``plot``: for instance ``label``, ``color`` and ``linestyle``.
        """
        kinds = [kind] if isinstance(kind, str) else kind
        for name in kinds:
            check_choice("kind", name, _CURVES)
        check_choice("quantity", quantity, _QUANTITIES)
        ax = ensure_axes(ax, (5.4, 3.6))
        order, times = place_times(ax, self.curve.times, len(self.curve.times))
        self.lines_, self.bands_ = {}, {}
        for name in kinds:
            estimate = self.curve.select(name, quantity)
            style = {**_CURVES[name], "markersize": 3 if len(times) <= 40 else 0, **line_style}
            (line,) = ax.plot(times, estimate.value[order], **style)
            self.lines_[name] = line
            self.bands_[name] = ax.fill_between(
                times,
                estimate.low[order],
                estimate.high[order],
                color=line.get_color(),
                alpha=0.2,
                lw=band_outline(times),
            )
        ax.set(ylabel=_QUANTITIES[quantity], ylim=(0, 1.06 * max(ax.dataLim.y1, 0.1)))
        open_frame(ax)
        title = f"bands: {100 * self.curve.confidence_level:g}% confidence"
        add_legend(ax, *ax.get_legend_handles_labels(), title=title, alignment="left")
        self.ax_, self.figure_ = ax, ax.figure
        return self


class InputDistributionDisplay:
    """The distribution of inputs under which a response carries the most information.

    Parameters
    ----------
    probabilities : array of shape (n_inputs,)
        The distribution, in the order to draw.
    inputs : sequence, default=None
        The inputs' labels.

    Attributes
    ----------
    figure_, ax_, bars_ : matplotlib objects
        What :meth:`plot` drew.

    Examples
    --------
    >>> from skcompo import ChannelCapacity
    >>> from skcompo.datasets import make_dose_response
    >>> from skcompo.plotting import InputDistributionDisplay
    >>> cells = make_dose_response(60, family="normal", random_state=0)
    >>> X, y = cells.data, cells.target
    >>> len(InputDistributionDisplay.from_estimator(ChannelCapacity().fit(X, y)).bars_)
    5
    """

    def __init__(self, probabilities: ArrayLike, *, inputs: Iterable[Any] | None = None) -> None:
        self.probabilities = probabilities
        self.inputs = inputs

    @classmethod
    def from_estimator(cls, estimator: Any, **options: Any) -> Self:
        """Draw a fitted :class:`~skcompo.ChannelCapacity`; ``options`` go to :meth:`plot`."""
        channel, order = fitted_channel(estimator)
        optimum = channel.optimal_input_distribution_[order]
        return cls(optimum, inputs=channel.classes_[order]).plot(**options)

    def plot(self, ax: Axes = None, **bar_style: Any) -> Self:
        """Draw the bars on ``ax``, or on a new figure; ``bar_style`` goes to ``bar``."""
        heights = np.asarray(self.probabilities, dtype=float)
        labels = as_texts(self.inputs, len(heights))
        ax = ensure_axes(ax, (np.clip(1.5 + 0.4 * len(labels), 4, 12), 3.2))
        self.bars_ = ax.bar(range(len(labels)), heights, **{"color": BLUE, **bar_style})
        uniform = ax.axhline(1 / len(labels), color="black", linestyle="--", linewidth=0.8)
        label_categories(ax.xaxis, labels, size_in_points(ax)[0])
        ax.set(xlabel="input", ylabel="optimal probability", ylim=(0, 1.18 * heights.max()))
        ax.set_xlim(-0.7, len(labels) - 0.3)
        open_frame(ax)
        add_legend(ax, [uniform], ["uniform"], loc="upper center", borderaxespad=0)
        self.ax_, self.figure_ = ax, ax.figure
        return self


class PermutationNullDisplay:
    """The capacities of shuffled data, beside that of the data as they are.

    Parameters
    ----------
    test : PermutationTest
        The result of :func:`~skcompo.information.permutation_test`.

    Attributes
    ----------
    figure_, ax_, bars_, line_ : matplotlib objects
        What :meth:`plot` drew.

    Examples
    --------
    >>> from skcompo import ChannelCapacity
    >>> from skcompo.datasets import make_dose_response
    >>> from skcompo.plotting import PermutationNullDisplay
    >>> cells = make_dose_response(60, family="normal", random_state=0)
    >>> X, y = cells.data, cells.target
    >>> display = PermutationNullDisplay.from_estimator(ChannelCapacity(), X, y, n_permutations=9)
    >>> print(display.test.p_value)
    0.1
    """

    def __init__(self, test: PermutationTest) -> None:
        self.test = test

    @classmethod
    def from_estimator(
        cls, estimator: Any, X: Table, y: ArrayLike, *, ax: Axes = None, **options: Any
    ) -> Self:
        """Run :func:`~skcompo.information.permutation_test` with these ``options``, and draw it."""
        import_extra("matplotlib")  # Fail now, not after the fits.
        return cls(information.permutation_test(estimator, X, y, **options)).plot(ax)

    def plot(self, ax: Axes = None, **bar_style: Any) -> Self:
        """Draw the histogram on ``ax``, or on a new figure; ``bar_style`` goes to ``hist``."""
        null, observed = self.test.null_distribution, self.test.capacity
        ax = ensure_axes(ax, (5, 3.2))
        # Bars stay wide enough to see when the observed value is far from the null.
        span = max(null.max(), observed, null.min() + 0.01) - min(null.min(), observed)
        width = max(np.ptp(null) / np.clip(np.sqrt(len(null)), 5, 30), span / 80)
        edges = null.min() + width * np.arange(np.ptp(null) // width + 2)
        counts, _, self.bars_ = ax.hist(null, **{"bins": edges, "color": GREY, **bar_style})
        self.line_ = ax.vlines(observed, 0, counts.max(), color=RED, linewidth=2)
        ax.set(xlabel="capacity (bits)", ylabel="permutations", ylim=(0, 1.3 * counts.max()))
        ax.locator_params(axis="y", integer=True)
        open_frame(ax)
        labels = [
            f"{self.test.shuffled.replace('_', ' ')} shuffled ({len(null):,} times)",
            f"observed: {observed:.3f} bits, p = {self.test.p_value:.2g}",
        ]
        add_legend(ax, [self.bars_[0], self.line_], labels, loc="upper center", borderaxespad=0)
        self.ax_, self.figure_ = ax, ax.figure
        return self
