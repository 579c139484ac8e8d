"""Single-cell responses, by dose."""

from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_scalar

from skcompo._utils.extras import import_extra
from skcompo._utils.labels import (
    as_objects,
    dose_order,
    fill_masked,
    find_label,
    have_an_order,
    show_label,
)
from skcompo._utils.rows import read_labels
from skcompo._utils.tables import column_labels, read_numbers, to_dense
from skcompo._utils.times import ColumnTimes, number_repeats, read_column_times
from skcompo._utils.typing import Floats, Integers, Table
from skcompo.plotting._style import (
    AS_TEXT,
    Axes,
    add_legend,
    as_texts,
    check_choice,
    dose_colors,
    ensure_axes,
    ensure_panels,
    label_categories,
    open_frame,
    place_times,
    size_in_points,
)

# More cells would not change a violin's outline, and more doses would not fit in a key.
_MOST_CELLS_IN_A_VIOLIN = 5000
_MOST_DOSES_IN_A_LEGEND = 12


class ResponseDisplay:
    """Responses to each dose: violins for one measurement, lines for a time series.

    Each marker that has a series gets its own panel. Markers that were measured once are drawn
    side by side, and are not joined by lines.

    Parameters
    ----------
    responses : sequence of arrays of shape (n_cells, n_columns)
        One array for each dose, in the order to draw. NaN is a gap.
    doses : sequence, default=None
        Their labels.
    times : sequence, default=None
        The time of each column.
    markers : sequence, default=None
        The marker of each column. By default they all belong to one.
    ordered : bool, default=True
        Whether the doses run from low to high, and so get shades of one colour scale.
    response_name, dose_name : str
        Labels for the axes and the key.

    Attributes
    ----------
    figure_ : matplotlib Figure
        What :meth:`plot` drew on.
    axes_ : list of matplotlib Axes
        Its panels. ``ax_`` is the first.

    Examples
    --------
    >>> from skcompo.datasets import make_dose_response
    >>> from skcompo.plotting import ResponseDisplay
    >>> cells = make_dose_response(50, family="pulse", random_state=0)
    >>> X, y = cells.data, cells.target
    >>> len(ResponseDisplay.from_data(X, y, times=cells.times).responses)
    6
    """

    def __init__(
        self,
        responses: Sequence[Floats],
        *,
        doses: Iterable[Any] | None = None,
        times: Sequence[Any] | None = None,
        markers: Sequence[Any] | None = None,
        ordered: bool = True,
        response_name: str = "response",
        dose_name: str = "dose",
    ) -> None:
        self.responses = responses
        self.doses = doses
        self.times = times
        self.markers = markers
        self.ordered = ordered
        self.response_name = response_name
        self.dose_name = dose_name

    @classmethod
    def from_data(
        cls,
        X: Table,
        y: ArrayLike,
        *,
        times: Sequence[Any] | None = None,
        doses: Iterable[Any] | None = None,
        **options: Any,
    ) -> Self:
        """Draw the table that :class:`~skcompo.ChannelCapacity` takes.

        Parameters
        ----------
        X : table of shape (n_cells, n_columns), (n_cells, n_times, n_markers) or (n_cells,)
            The responses. NaN and infinite values are gaps; the rest of such a row is drawn.
        y : array of shape (n_cells,)
            Each cell's dose, of any type.
        times : sequence of shape (n_times,), default=None
            The time of each column, or of each frame of an array of tracks. By default they are
            read from the column labels, and labels that name no time are separate markers.
        doses : sequence, default=None
            The doses to draw. By default all, in dose order.
        **options
            Passed to :meth:`plot`.
        """
        n_dimensions = len(X.shape if hasattr(X, "shape") else np.shape(X))
        columns = [_name_of(X, "response")] if n_dimensions == 1 else column_labels(X)
        table, markers = X, None
        if n_dimensions == 1:
            table = fill_masked(X)[:, None]
        elif n_dimensions == 3:
            tracks = fill_masked(X)
            n_cells, n_times, n_markers = tracks.shape
            table = tracks.swapaxes(1, 2).reshape(n_cells, -1)
            times = list(range(n_times) if times is None else times) * n_markers
            markers = [f"marker {k}" for k in range(n_markers) for _ in range(n_times)]
        if times is None and columns is not None:
            times, markers = _times_and_markers(columns, X)
        values = to_dense(read_numbers(table))
        values = np.where(np.isfinite(values), values, np.nan)
        classes, codes = read_labels(y, "y", X if hasattr(X, "iloc") else values)
        order = dose_order(classes, y) if doses is None else _find_doses(classes, doses)
        return cls(
            [values[codes == code] for code in order],
            doses=classes[order],
            times=times,
            markers=markers,
            ordered=have_an_order(classes, y),
            response_name=_response_name(columns or []),
            dose_name=_name_of(y, "dose"),
        ).plot(**options)

    def plot(
        self,
        ax: Axes = None,
        *,
        kind: str = "auto",
        log: bool = False,
        max_cells: int = 60,
        cmap: Any = None,
    ) -> Self:
        """Draw the responses.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw; by default a new figure. A picture of several panels takes one for each,
            or divides a single one.
        kind : {"auto", "violin", "median", "cells"}, default="auto"
            Violins of each marker, with median and quartiles; each dose's median and quartiles,
            against time if there is one; or a panel of single cells for each dose. ``"auto"`` is
            the first for one column, and otherwise the second.
        log : bool, default=False
            Use a logarithmic axis for the response, which must then be positive.
        max_cells : int, default=60
            Cells in each panel, taken at even steps through the rows. Medians use all cells.
        cmap : str or Colormap, default=None
            The doses' colours, from first to last. By default ordered doses get shades of
            "viridis", and other stimuli get distinct colours.
        """
        check_choice("kind", kind, ["auto", "violin", "median", "cells"])
        check_scalar(max_cells, "max_cells", Integral, min_val=1)
        doses = as_texts(self.doses, len(self.responses))
        for dose, cells in zip(doses, self.responses, strict=True):
            if log and (cells <= 0).any():
                raise ValueError(f"Dose {dose} has responses of 0 or less. Use log=False.")
        colors = dose_colors(len(doses), cmap, ordered=self.ordered)
        by_marker = self._columns_by_marker()
        longest = max(map(len, by_marker.values()))
        names = list(by_marker) if len(by_marker) > 1 else [self.response_name]
        if kind == "violin" and longest > 1:
            raise ValueError(f"Violins show one column, but there are {longest} times. Choose one.")
        if kind == "cells" and longest > 1 and len(names) > 1:
            raise ValueError(
                f"kind='cells' shows one marker, but there are {len(names)}. Choose one, as in "
                "X[marker] or X[:, :, 0]."
            )

        if kind == "cells":
            self.axes_ = ensure_panels(ax, len(doses), (2.3, 2.3), sharey=True)
            for k, panel in enumerate(self.axes_):
                markers = names if longest == 1 else None
                self._draw_cells(panel, max_cells, markers, self.responses[k], doses[k], colors[k])
            labelled = [
                panel
                for panel in self.axes_
                if panel is self.axes_[0] or (ax is None and panel.get_subplotspec().is_first_col())
            ]
            y_labels = dict.fromkeys(labelled, self.response_name)
        elif longest == 1 and (kind == "median" or (kind == "auto" and len(names) > 1)):
            self.axes_ = [ensure_axes(ax, (np.clip(3 + 0.9 * len(names), 5, 14), 3.6))]
            self._draw_markers(self.axes_[0], names, doses, colors)
            y_labels = {self.axes_[0]: self.response_name}
        else:
            size = (6 if longest > 1 else np.clip(1.5 + 0.45 * len(doses), 4, 14), 3.6)
            if len(names) == 1:
                self.axes_ = [ensure_axes(ax, size)]
            else:
                self.axes_ = ensure_panels(ax, len(names), (0.7 * size[0], 0.85 * size[1]))
            lines = []
            for panel, columns in zip(self.axes_, by_marker.values(), strict=True):
                if len(columns) > 1:
                    lines = self._draw_medians(panel, columns, colors)
                else:
                    self._draw_violins(panel, columns[0], doses, colors, log)
            if lines:
                self._add_key(self.axes_[-1], lines, doses)
            y_labels = dict(zip(self.axes_, names, strict=True))
        self.ax_, self.figure_ = self.axes_[0], self.axes_[0].figure
        for panel in self.axes_:
            open_frame(panel)
            panel.set_yscale("log" if log else "linear")
        for panel, label in y_labels.items():
            panel.set_ylabel(label, **AS_TEXT)
        return self

    def _columns_by_marker(self) -> dict[str, Integers]:
        n_columns = self.responses[0].shape[1]
        if self.times is not None:
            as_texts(range(len(self.times)), n_columns)  # Raises if their number is wrong.
        if self.markers is None:
            return {self.response_name: np.arange(n_columns)}
        markers = np.array(as_texts(self.markers, n_columns))
        return {name: np.flatnonzero(markers == name) for name in dict.fromkeys(markers.tolist())}

    def _place_times(self, ax: Axes, columns: Integers) -> tuple[Integers, Floats]:
        """These columns from earliest to latest, and their places on the axis."""
        times = None if self.times is None else list(as_objects(self.times)[columns])
        order, places = place_times(ax, times, len(columns))
        return columns[order], places

    def _draw_violins(
        self, ax: Axes, column: int, doses: list[str], colors: Floats, log: bool
    ) -> None:
        kernel_density = import_extra("matplotlib.mlab").GaussianKDE
        for position, (responses, color) in enumerate(zip(self.responses, colors, strict=True)):
            cells = responses[:, [column]]
            values = np.sort(cells[~np.isnan(cells)])
            low, middle, high = _quartiles(cells)[:, 0]
            ax.plot([position] * 2, [low, high], color="black", linewidth=1.5)
            ax.plot(position, middle, "o", color="white", markeredgecolor="black", markersize=4)
            if values.size and values[0] < values[-1]:
                values = _even_sample(np.log(values) if log else values, _MOST_CELLS_IN_A_VIOLIN)
                # Quantiles keep the outline sharp where an outlier stretches the range.
                heights = np.union1d(
                    np.linspace(values[0], values[-1], 100), _even_sample(values, 50)
                )
                width = kernel_density(values)(heights)
                width *= 0.42 / width.max()
                heights = np.exp(heights) if log else heights
                ax.fill_betweenx(heights, position - width, position + width, color=color, lw=0.5)
        label_categories(ax.xaxis, doses, size_in_points(ax)[0])
        ax.set_xlim(-0.6, len(doses) - 0.4)
        ax.set_xlabel(self.dose_name, **AS_TEXT)

    def _draw_medians(self, ax: Axes, columns: Integers, colors: Floats) -> list[Any]:
        columns, times = self._place_times(ax, columns)
        lines = []
        for cells, color in zip(self.responses, colors, strict=True):
            low, middle, high = _quartiles(cells[:, columns])
            ax.fill_between(times, low, high, color=color, alpha=min(0.25, 1.2 / len(colors)), lw=0)
            lines += ax.plot(times, middle, color=color, marker="." if len(times) < 8 else "")
        return lines

    def _draw_markers(self, ax: Axes, names: list[str], doses: list[str], colors: Floats) -> None:
        """For each marker, the doses' medians side by side, with a bar between their quartiles."""
        offsets, dots = 0.7 * ((np.arange(len(doses)) + 0.5) / len(doses) - 0.5), []
        for cells, color, offset in zip(self.responses, colors, offsets, strict=True):
            (low, middle, high), places = _quartiles(cells), np.arange(len(names)) + offset
            ax.vlines(places, low, high, color=color, linewidth=1.5)
            dots += ax.plot(places, middle, "o", color=color, markersize=4)
        label_categories(ax.xaxis, names, size_in_points(ax)[0])
        ax.set_xlim(-0.6, len(names) - 0.4)
        self._add_key(ax, dots, doses)

    def _add_key(self, ax: Axes, lines: list[Any], doses: list[str]) -> None:
        """Ordered doses are listed from the highest down, and only some if they are many."""
        keyed = np.arange(len(doses))
        keyed = _even_sample(keyed, _MOST_DOSES_IN_A_LEGEND)[::-1] if self.ordered else keyed
        add_legend(
            ax,
            [lines[i] for i in keyed],
            [doses[i] for i in keyed],
            title=self.dose_name,
            loc="center left",
            bbox_to_anchor=(1, 0.5),
            labelspacing=0.3,
        )

    def _draw_cells(
        self,
        ax: Axes,
        max_cells: int,
        names: list[str] | None,
        cells: Floats,
        dose: str,
        color: Any,
    ) -> None:
        """Lines for a series or, given the ``names`` of separate markers, a cloud of dots each."""
        cells = cells[~np.isnan(cells).all(axis=1)]
        shown, median = _even_sample(cells, max_cells), _quartiles(cells)[1]
        if names is None:
            columns, times = self._place_times(ax, np.arange(cells.shape[1]))
            ax.plot(times, shown[:, columns].T, color=color, alpha=0.35, linewidth=0.6)
            ax.plot(times, median[columns], color="black", linewidth=1.6)
        else:
            across = np.random.default_rng(0).uniform(-0.3, 0.3, len(shown))
            for k in range(len(names)):
                ax.plot(k + across, shown[:, k], "o", color=color, alpha=0.6, markersize=3, mew=0)
                ax.plot([k - 0.4, k + 0.4], [median[k]] * 2, color="black", linewidth=1.6)
            ax.set(xlim=(-0.7, len(names) - 0.3), xticks=[])
            if len(names) > 1:
                label_categories(ax.xaxis, names, size_in_points(ax)[0])
        ax.set_title(f"{self.dose_name} {dose}", fontsize="medium", **AS_TEXT)


def _times_and_markers(columns: list[Any], X: Table) -> tuple[list[Any] | None, list[str]]:
    """The time and the marker of each column. One whose label names no time is its own marker."""
    found = read_column_times(columns, X, guess=False)
    if found is None:
        found = ColumnTimes(np.arange(len(columns)), np.empty(0), np.empty(0), columns)
    names, times = found.marker_names, list(found.labels) or None
    texts = [text or "response" for text in as_texts(names, len(names))]
    repeats = number_repeats(texts)
    texts = [f"{text} ({k + 1})" if k else text for text, k in zip(texts, repeats, strict=True)]
    return times, [texts[marker] for marker in found.markers]


def _name_of(column: Any, default: str) -> str:
    name = getattr(column, "name", None)
    return name if isinstance(name, str) and name else default


def _response_name(columns: list[Any]) -> str:
    """The name of a single column, or the channel that all the columns of a MultiIndex share."""
    if len(columns) == 1:
        return as_texts(columns, 1)[0]
    if not all(isinstance(name, tuple) for name in columns):
        return "response"
    shared = [level[0] for level in zip(*columns, strict=False) if len(set(level)) == 1]
    return as_texts([tuple(shared)], 1)[0] or "response"


def _find_doses(classes: NDArray[Any], doses: Any) -> list[int]:
    found = []
    for dose in doses if np.iterable(doses) and not isinstance(doses, str) else [doses]:
        if (code := find_label(dose, classes)) is None:
            known = ", ".join(map(show_label, classes))
            raise ValueError(f"No cell has the dose {show_label(dose)}. The doses are {known}.")
        found.append(code)
    if not found:
        raise ValueError("doses is empty. Name at least one, or pass None to draw all.")
    return found


def _even_sample(rows: Any, most: int) -> Any:
    return rows[np.linspace(0, len(rows) - 1, min(most, len(rows))).round().astype(int)]


def _quartiles(cells: Floats) -> Floats:
    """Shape (3, n_times); NaN at a time at which no cell was measured."""
    quartiles = np.full((3, cells.shape[1]), np.nan)
    measured = ~np.isnan(cells).all(axis=0)
    if measured.any():
        quartiles[:, measured] = np.nanquantile(cells[:, measured], [0.25, 0.5, 0.75], axis=0)
    return quartiles
