"""Gaps in the responses: finding them, filling them along time, and saying where they are."""

import numpy as np

from skcompo._utils.labels import dose_order, show_label
from skcompo._utils.typing import Booleans, Floats, Integers
from skcompo.information._cells import Cells, warn_user
from skcompo.information._layout import Layout

NAN_POLICIES = ("omit", "interpolate", "raise", "pass")

# A message about dropped cells names the columns with most gaps: as many as would have to be left
# out for this share of those cells to be complete.
_SHARE_TO_RECOVER = 0.8
_MOST_COLUMNS_TO_LIST = 6
# If a smaller share of the measured values is followed by a value in the next column, the table was
# probably pivoted on time stamps that differ between cells.
_LEAST_SHARE_WITH_NEXT_FRAME = 0.1


def usable_rows(X: Floats, layout: Layout, nan_policy: str) -> Booleans:
    """The rows that the policy keeps. Side variables can have no gaps under any policy.

    ``X`` holds the responses of ``layout``, and then the side variables.
    """
    is_known = np.isfinite(X)
    if is_known.all():
        return np.ones(len(X), dtype=bool)
    if nan_policy == "pass":
        is_known[:, : len(layout.responses)] = True
    elif nan_policy == "interpolate":
        for columns in _series_in_time(layout):
            is_known[:, columns] = is_known[:, columns].any(axis=1, keepdims=True)
    if nan_policy in ("raise", "pass") and not is_known.all():
        raise ValueError(
            f"X has a gap (NaN or inf) in {locate_gap(~is_known, layout)}. Fill it in, or have "
            "ChannelCapacity drop such rows with nan_policy='omit'."
        )
    return np.asarray(is_known.all(axis=1))


def interpolate_gaps(X: Floats, layout: Layout) -> Floats:
    """A copy of X with each marker's gaps filled along time, from that cell's other frames.

    A gap between two frames gets the straight line between them, and one at the start or the end
    gets the nearest frame. A series without any value stays as it is.
    """
    filled = X.copy()
    if np.isfinite(X).all():
        return filled
    for columns in _series_in_time(layout):
        rows = np.flatnonzero(~np.isfinite(X[:, columns]).all(axis=1))
        if len(columns) > 1 and len(rows) and layout.times is not None:
            block = np.ix_(rows, columns)
            filled[block] = _interpolate_rows(X[block], layout.times[columns])
    return filled


def locate_gap(is_gap: Booleans, layout: Layout) -> str:
    """Name the first gap, as in "row 3, column 't5'"."""
    row, column = np.argwhere(is_gap)[0]
    return f"row {row}, {_name_columns(np.array([column]), layout)}"


def explain_gaps(X: Floats, layout: Layout, nan_policy: str) -> str:
    """Sentences that name the columns at fault for dropping these rows, and the cures."""
    is_gap = ~np.isfinite(X)
    worst_first = np.argsort(-is_gap.sum(axis=0), kind="stable")
    # A row is complete once this many of the worst columns are gone.
    n_to_drop = X.shape[1] - is_gap[:, worst_first[::-1]].argmax(axis=1)
    n_culprits = int(np.quantile(n_to_drop, _SHARE_TO_RECOVER, method="higher"))
    order = np.r_[np.concatenate(layout.series()), len(layout.responses) : X.shape[1]]
    culprits = order[np.isin(order, worst_first[:n_culprits])]
    text = f"The gaps are mostly in {_name_columns(culprits, layout)}."
    cures = []
    has_responses = culprits[0] < len(layout.responses)
    has_series = layout.times is not None and any(len(own) > 1 for own in layout.series())
    if nan_policy == "omit" and has_series and has_responses:
        cures.append("fill them along time with nan_policy='interpolate'")
    if n_culprits < len(layout.responses):
        cures.append(f"leave out {'those columns' if n_culprits > 1 else 'that column'}")
    if has_responses:
        cures.append("hand them to a classifier or an imputer of yours with nan_policy='pass'")
    return f"{text} To keep these cells, {', or '.join(cures or ['fill the gaps'])}."


def check_no_column_is_empty(X: Floats, layout: Layout) -> None:
    """Name a response that is all gaps. The later error, of too few cells, would mislead."""
    is_empty = ~np.isfinite(X[:, : len(layout.responses)]).any(axis=0)
    if is_empty.any():
        name = _name_columns(np.flatnonzero(is_empty), layout)
        verb, pronoun = ("holds", "it") if is_empty.sum() == 1 else ("hold", "them")
        raise ValueError(
            f"{name[0].upper()}{name[1:]} of X {verb} nothing but gaps (NaN or inf). "
            f"Drop {pronoun}."
        )


def check_times_are_shared(X: Floats, layout: Layout) -> None:
    """Refuse a pivot of cells with their own time stamps, which is nearly all gaps.

    The filled tracks would show when each well was measured, and that can follow the stimulus.
    """
    for columns in layout.series() if layout.times is not None else []:
        is_known = np.isfinite(X[:, columns])
        columns, is_known = columns[is_known.any(axis=0)], is_known[:, is_known.any(axis=0)]
        n_followed = np.sum(is_known[:, :-1] & is_known[:, 1:])
        if n_followed < _LEAST_SHARE_WITH_NEXT_FRAME * is_known[:, :-1].sum():
            raise ValueError(
                "The cells were measured at different times: hardly any has values in two "
                f"successive columns, as in {_name_columns(columns[:2], layout)}. Pivot on the "
                "frame number, or round the times so that all cells share them."
            )


def warn_if_dropped(cells: Cells, is_dropped: Booleans, nan_policy: str) -> None:
    dropped = np.bincount(cells.codes[is_dropped], minlength=len(cells.classes))
    if dropped.any():
        order = (x for x in dose_order(cells.classes) if dropped[x])
        by_input = ", ".join(f"{show_label(cells.classes[x])}: {dropped[x]}" for x in order)
        kind = "that cannot be interpolated" if nan_policy == "interpolate" else "(NaN or inf)"
        warn_user(
            f"Dropped {dropped.sum()} of {len(is_dropped)} cells that have gaps {kind}. By input, "
            f"{by_input}. {explain_gaps(cells.X[is_dropped], cells.layout, nan_policy)} To silence "
            "this, drop those cells beforehand."
        )


def _series_in_time(layout: Layout) -> list[Integers]:
    if layout.times is None and len(layout.responses) > 1:
        shown = ", ".join(layout.name(position) for position in layout.responses[:3])
        raise ValueError(
            f"nan_policy='interpolate' fills gaps along time, but the columns of X ({shown}, ...) "
            "do not read as times. Label them with their times, or with (marker, time). If they "
            "are separate markers, use nan_policy='omit', or 'pass' with an imputer."
        )
    return layout.series()


def _interpolate_rows(values: Floats, times: Floats) -> Floats:
    """Fill each row of ``values`` (n_rows, n_times), whose ``times`` rise."""
    is_known, n_times = np.isfinite(values), len(times)
    frames = np.arange(n_times)
    before = np.maximum.accumulate(np.where(is_known, frames, -1), axis=1)
    after = np.minimum.accumulate(np.where(is_known, frames, n_times)[:, ::-1], axis=1)[:, ::-1]
    before, after = np.where(before < 0, after, before), np.where(after == n_times, before, after)
    before, after = before.clip(0, n_times - 1), after.clip(0, n_times - 1)
    known = np.where(is_known, values, np.nan)
    start, end = (np.take_along_axis(known, each, axis=1) for each in (before, after))
    span = times[after] - times[before]
    share = (times - times[before]) / np.where(span > 0, span, np.inf)
    return np.asarray(start + share * (end - start))


def _name_columns(columns: Integers, layout: Layout) -> str:
    """Name some of the responses and encoded side variables, given by their positions."""
    responses = layout.responses[columns[columns < len(layout.responses)]]
    names = [layout.name(position) for position in responses]
    if len(names) > _MOST_COLUMNS_TO_LIST:
        parts = [f"the {len(names)} columns {', '.join(names[:3])}, ..., {', '.join(names[-2:])}"]
    else:
        parts = [f"column{'s' * (len(names) > 1)} {', '.join(names)}"] if names else []
    return " and ".join(parts + ["a side variable"] * (len(responses) < len(columns)))
