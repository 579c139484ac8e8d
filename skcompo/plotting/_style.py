"""What every picture shares: colours, new axes, and labels that fit and stay plain text."""

from collections.abc import Iterable, Sequence
from math import ceil
from typing import Any, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from skcompo._utils.extras import import_extra
from skcompo._utils.labels import as_objects, as_times, is_missing
from skcompo._utils.times import read_times
from skcompo._utils.typing import Floats, Integers

# matplotlib is an extra, so its classes cannot be named here.
Axes: TypeAlias = Any

# From the palette of Okabe and Ito, and colour maps that stay ordered without red-green vision.
BLUE, RED, GREY = "#0072B2", "#D55E00", "#8A8A8A"
_DISTINCT = (BLUE, RED, "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#F0E442")
SIGNED, ORDERED = "RdBu_r", "viridis"

# Without these, matplotlib reads a label with two dollar signs as a formula.
AS_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
SMALLEST_FONT = 4.0
_LETTER_WIDTH = 0.62
_SECONDS_IN = {"d": 86400.0, "h": 3600.0, "min": 60.0, "s": 1.0, "ms": 1e-3, "µs": 1e-6}
# The origin, unit and label of each time axis, so that a second curve on it gets the same scale.
_TIME_SCALES: WeakKeyDictionary[Axes, dict[str, tuple[Any, str, str]]] = WeakKeyDictionary()


def ensure_axes(ax: Axes, size: tuple[float, float], **subplot: Any) -> Axes:
    """The user's axes, or else those of a new figure of this size in inches."""
    if ax is not None:
        return ax
    figure = import_extra("matplotlib.pyplot").figure(figsize=size, layout="compressed")
    return figure.add_subplot(**subplot)


def ensure_panels(ax: Axes, count: int, size: tuple[float, float], **sharing: Any) -> list[Axes]:
    """The user's ``count`` axes, or else new ones in rows of up to four.

    These fill the user's single axes or, at this size each, a new figure.
    """
    given = [] if ax is None else list(np.ravel(ax))
    if len(given) == count:
        return given
    rows = ceil(count / max(4, ceil(count**0.5)))
    columns = ceil(count / rows)
    if ax is None:
        figure = import_extra("matplotlib.pyplot").figure(
            figsize=(size[0] * columns + 0.4, size[1] * rows), layout="constrained"
        )
        grid = figure.add_gridspec(rows, columns)
    elif len(given) == 1 and given[0].get_subplotspec() and not given[0].has_data():
        grid = given[0].get_subplotspec().subgridspec(rows, columns)
        given[0].set_axis_off()
    else:
        raise ValueError(
            f"This picture has {count} panels, but ax holds {len(given)} axes. "
            "Pass one for each panel, or one empty subplot to divide."
        )
    panels = list(grid.subplots(squeeze=False, **sharing).flat)
    for spare in panels[count:]:
        spare.remove()
    return panels[:count]


def dose_colors(count: int, cmap: Any, *, ordered: bool) -> Floats:
    """A colour for each stimulus: shades of one scale, or distinct colours if unordered."""
    matplotlib = import_extra("matplotlib")
    if cmap is not None or ordered:
        return matplotlib.colormaps.get_cmap(ORDERED if cmap is None else cmap)(
            np.linspace(0, 0.85, count)
        )
    palette = _DISTINCT if count <= len(_DISTINCT) else matplotlib.colormaps["tab20"].colors
    return matplotlib.colors.to_rgba_array([palette[k % len(palette)] for k in range(count)])


def open_frame(ax: Axes) -> None:
    ax.spines[["top", "right"]].set_visible(False)


def base_font() -> float:
    return 0.9 * import_extra("matplotlib").rcParams["font.size"]


def size_in_points(ax: Axes) -> tuple[float, float]:
    """The room that the axes will have, estimated before any layout engine has run."""
    box, place = ax.get_position(original=True), ax.get_subplotspec()
    if place is not None and ax.figure.figure.get_layout_engine() is not None:
        box = place.get_position(ax.figure).expanded(1.15, 1.15)  # An engine trims the margins.
    box = box.transformed(ax.figure.transSubfigure)
    return box.width * 72 / ax.figure.dpi, box.height * 72 / ax.figure.dpi


def text_width(labels: Iterable[str], font: float) -> float:
    """Roughly, the width in points of the longest label."""
    return _LETTER_WIDTH * font * max(map(len, labels), default=0)


def as_texts(labels: Iterable[Any] | None, count: int) -> list[str]:
    """One text for each of ``count`` things, numbered from 0 where there are no labels."""
    items = list(range(count) if labels is None else labels)
    if len(items) != count:
        raise ValueError(f"There are {len(items)} labels, but {count} things to label.")
    suffix, times = "", as_times(as_objects(items))
    if times is not None and times.dtype.kind == "M":
        return _date_texts(items)
    if times is not None:
        seconds = times / np.timedelta64(1, "s")
        unit = _time_unit(seconds)
        items, suffix = list(seconds / _SECONDS_IN[unit]), f" {unit}"
    for digits in (3, 6, None):
        texts = [_as_text(item, digits) + suffix for item in items]
        if len(set(texts)) == count:
            break
    return texts


def _date_texts(dates: list[Any]) -> list[str]:
    """Dates by their own clock, without the trailing zeros that all of them share."""
    local = [date.replace(tzinfo=None) if getattr(date, "tzinfo", None) else date for date in dates]
    times: Any = as_times(as_objects(local))
    units: Any = ("D", "m", "s", "ms", "us")
    unit = next((unit for unit in units if np.all(times.astype(f"M8[{unit}]") == times)), None)
    return [text.replace("T", " ") for text in np.datetime_as_string(times, unit).tolist()]


def _time_unit(seconds: Floats) -> str:
    """The largest unit of which the longest time holds at least three."""
    longest = np.abs(seconds[~np.isnan(seconds)]).max(initial=0)
    return next((unit for unit, size in _SECONDS_IN.items() if longest >= 3 * size), "s")


def _as_text(label: Any, digits: int | None) -> str:
    if isinstance(label, tuple):  # A name from a MultiIndex.
        return " ".join(_as_text(level, digits) for level in label).strip()
    if not isinstance(label, float | np.floating):
        return str(label)
    if digits is None or float(label).is_integer():
        return str(label).removesuffix(".0")
    return f"{float(f'{label:.{digits}g}'):g}"


def format_signed(value: float, spec: str = ",g") -> str:
    return format(value, spec).replace("-", "−")


def label_categories(
    axis: Any, labels: Sequence[str], length: float, smallest_font: float = SMALLEST_FONT
) -> None:
    """Label positions 0, 1, ... of an axis that is ``length`` points long, without overlap."""
    pitch = length / len(labels)
    stride = ceil(smallest_font / (0.85 * pitch))
    font = min(base_font(), 0.85 * pitch * stride)
    crowded = axis.axis_name == "x" and text_width(labels, font) > 0.85 * pitch * stride
    axis.set_ticks(
        range(0, len(labels), stride),
        labels[::stride],
        fontsize=font,
        rotation=90 * crowded,
        **AS_TEXT,
    )


def place_times(ax: Axes, times: Iterable[Any] | None, count: int) -> tuple[Integers, Floats]:
    """Set up the x axis; return the order in which to draw ``count`` columns, and where."""
    if times is not None and not isinstance(times, list | tuple):
        times = np.ravel(np.asarray(times))
    values = as_objects(range(count) if times is None else times)
    labels = as_texts(values, count)
    if is_missing(values).any():
        raise ValueError("times has a gap. Give each column a time, or drop that column.")
    if len(set(values)) < count:
        raise ValueError(
            "Some times repeat. Draw one measured channel at a time, or label the columns with "
            "(marker, time)."
        )
    stems, positions = read_times(values, guess=True)
    if times is None or np.isnan(positions).any() or len(set(stems)) > 1:
        label_categories(ax.xaxis, labels, size_in_points(ax)[0], smallest_font=7)
        return np.arange(count), np.arange(count, dtype=float)
    if (clock := as_times(values)) is None:
        label = "time"
    else:
        positions, label = _elapsed(ax, clock, labels[clock.argmin()])
    ax.set_xlabel(label)
    return np.argsort(positions), np.sort(positions)


def _elapsed(ax: Axes, times: NDArray[Any], first: str) -> tuple[Floats, str]:
    """Durations, or dates counted from the first, in a unit that suits; and the axis's label."""
    scales, kind = _TIME_SCALES.setdefault(ax, {}), times.dtype.kind
    if kind not in scales or not ax.has_data():
        origin, since = (times.min(), f"\nfrom {first}") if kind == "M" else (0 * times[0], "")
        unit = _time_unit((times - origin) / np.timedelta64(1, "s"))
        scales[kind] = origin, unit, f"time ({unit}){since}"
    origin, unit, label = scales[kind]
    return (times - origin) / np.timedelta64(1, "s") / _SECONDS_IN[unit], label


def band_outline(times: Floats) -> float:
    """The width of a band's outline. At a single time it is all that shows, as a bar."""
    return 0 if len(times) > 1 else 8


def label_square(ax: Axes, labels: Sequence[str]) -> None:
    """Make ``ax`` a matrix with row 0 at the top, and label its rows and columns."""
    width, height = size_in_points(ax)
    room = min(0.9 * width, height) - text_width(labels, SMALLEST_FONT) / 2
    for axis in (ax.xaxis, ax.yaxis):
        label_categories(axis, labels, max(room, 0.3 * height))
    ax.set(xlim=(-0.5, len(labels) - 0.5), ylim=(len(labels) - 0.5, -0.5), aspect="equal")
    ax.tick_params(length=0, pad=2)
    ax.spines[:].set_visible(False)


def add_legend(ax: Axes, handles: Sequence[Any], labels: Sequence[str], **options: Any) -> Any:
    # Texts are set afterwards, because matplotlib hides labels that start with an underscore.
    options = {"frameon": False, "fontsize": base_font(), "title_fontsize": base_font(), **options}
    legend = ax.legend(handles, [" "] * len(labels), **options)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, **AS_TEXT)
    legend.get_title().set(**AS_TEXT)
    return legend


def add_colorbar(
    ax: Axes, mappable: Any, label: str, *, height: float = 0.6, gap: float = 0.03, **options: Any
) -> Any:
    if not ax.figure.get_constrained_layout():
        options.update(ax=ax, shrink=height, pad=gap)
    else:
        # This layout cuts off labels when a bar is beside axes of fixed aspect, not their child.
        thickness = min(0.035, 10 / min(size_in_points(ax)))
        options.update(cax=ax.inset_axes((1 + gap, (1 - height) / 2, thickness, height)))
    colorbar = ax.figure.colorbar(mappable, **options)
    colorbar.set_label(label, fontsize=base_font(), **AS_TEXT)
    colorbar.ax.tick_params(labelsize=base_font())
    colorbar.outline.set_visible(False)
    return colorbar


def check_choice(name: str, value: object, choices: Iterable[str]) -> None:
    if not (isinstance(value, str) and value in choices):
        raise ValueError(f"{name} must be one of {list(choices)}; got {value!r}.")
