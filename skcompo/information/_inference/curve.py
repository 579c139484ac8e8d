"""Information against time."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from skcompo._utils.typing import Floats, Integers, Seed, Table
from skcompo.information._capacity import ChannelCapacity
from skcompo.information._inference.intervals import open_study, rows_to_resample, to_interval
from skcompo.information._inference.results import CapacityCurve, Estimate
from skcompo.information._inference.subsampling import (
    ResponseSet,
    SubsampleFitter,
    SubsamplingParams,
)
from skcompo.information._inference.time_axis import TimeAxis
from skcompo.information._inference.uncertainty import ResampledEstimates

# A curve of up to this many times has every series fitted, since few could be skipped.
_MOST_TIMES_TO_FIT_ALL = 25
# A longer one is first cut into this many stretches, which are then halved as far as needed.
_FIRST_STRETCHES = 4
# A stretch is straight if its middle is within one standard error of the line between its ends, in
# capacity and in MI. The PCDs are many comparisons, so each is allowed this many standard errors.
_PCD_ERRORS = 2.0
# A sudden rise could pass through the middle of that line by chance. So neither half of a straight
# stretch may rise by more than this many standard errors, which also bounds the error within it.
_MAX_RISE_IN_ERRORS = 5.0


def capacity_curve(
    estimator: ChannelCapacity,
    X: Table,
    y: Any,
    *,
    groups: Any = None,
    times: Any = None,
    same_cells: bool = True,
    fit_every_series: bool = False,
    n_resamples: int = 0,
    fraction: float = 0.8,
    confidence_level: float = 0.95,
    n_jobs: int | None = None,
    random_state: Seed = 0,
    verbose: int = 0,
) -> CapacityCurve:
    """Capacity, MI and PCD of each time point alone, and of the series up to each.

    Parameters
    ----------
    estimator, X, y, groups
        As in :func:`confidence_interval`. Side variables apply at every time. With
        ``nan_policy="interpolate"``, no estimate uses a frame from after its own time.
    times : array-like, mapping or None, default=None
        The time of each response column, or of each frame of an array of tracks. Columns with
        equal times are the markers of one time point. A mapping goes from each time to its column
        or columns, and other columns are not read. None reads the times from the column labels:
        numbers, dates, durations, text such as "t15" or "ERK_15min", or the time level of a
        MultiIndex. Other columns are taken as successive times, from left to right.
    same_cells : bool, default=True
        Use the same cells at every time, so that the curve cannot move because its cells change.
        If False, each estimate uses all the cells that it can.
    fit_every_series : bool, default=False
        Each series holds the one before, so its information can only rise. Beyond 25 times, the
        held-out method therefore fits series only until straight lines between them follow the
        curve to within its standard error, and reads the others off those lines. True fits them
        all, in a time that grows with the square of the frames.
    n_resamples : int, default=0
        Subsamples for the bands at each time. With 0 the bands come from ``capacity_se_``, which
        needs no further fit, and PCD gets none.
    fraction, confidence_level, n_jobs, random_state, verbose
        As in :func:`confidence_interval`.

    Returns
    -------
    CapacityCurve

    Examples
    --------
    >>> from skcompo.datasets import make_dose_response
    >>> study = make_dose_response(family="pulse", random_state=0)
    >>> model = ChannelCapacity(method="slemi")
    >>> curve = capacity_curve(model, study.data, study.target, times=study.times)
    >>> float(curve.times[curve.point.value.argmax()])
    20.0
    """
    subsampling = SubsamplingParams(
        n_resamples, fraction, confidence_level, n_jobs, random_state, verbose
    )
    axis = TimeAxis(X, times)
    study = open_study(estimator, X, y, groups, axis.selections, axis.learn)
    points = axis.points
    series = [np.unique(np.concatenate(points[: k + 1])) for k in range(len(points))]
    complete = rows_to_resample(study, series[-1:], subsampling)

    def response_set(responses: Integers, context: Integers) -> ResponseSet:
        if same_cells:
            return ResponseSet(study.cells, complete, responses, context)
        rows = rows_to_resample(study, [responses], subsampling, warn=False)
        return ResponseSet(study.cells, rows, responses, context)

    point_sets = list(map(response_set, points, series))
    series_sets = list(map(response_set, series, series))
    fitter = SubsampleFitter(study.params, subsampling, 2 * len(points))
    point_fits = fitter.fit_whole(point_sets, "Time points")
    fits_all = fit_every_series or study.params.method == "slemi"
    # The first point is also the first series.
    series_fits = _fit_series(series_sets, point_fits[0], fitter, fits_all=fits_all)
    fitted = sorted(series_fits)
    estimates = fitter.add_subsamples(
        point_sets + [series_sets[k] for k in fitted[1:]],
        point_fits + [series_fits[k] for k in fitted[1:]],
    )
    results = [to_interval(each, study, confidence_level) for each in estimates]
    alone, so_far = results[: len(points)], results[:1] + results[len(points) :]

    def point_curve(name: str) -> Estimate[Floats]:
        return _interpolate([getattr(result, name) for result in alone], range(len(points)))

    def series_curve(name: str) -> Estimate[Floats]:
        return _interpolate([getattr(result, name) for result in so_far], fitted)

    return CapacityCurve(
        times=axis.labels,
        inputs=results[0].inputs,
        point=point_curve("capacity"),
        series=series_curve("capacity"),
        point_pcd=point_curve("pcd"),
        series_pcd=series_curve("pcd"),
        point_n_cells=np.array([len(own.rows) for own in point_sets]),
        series_n_cells=np.array([len(own.rows) for own in series_sets]),
        confidence_level=confidence_level,
        point_mutual_information=point_curve("mutual_information"),
        series_mutual_information=series_curve("mutual_information"),
        series_is_fitted=np.isin(np.arange(len(points)), fitted),
    )


def _fit_series(
    sets: list[ResponseSet], first: ResampledEstimates, fitter: SubsampleFitter, *, fits_all: bool
) -> dict[int, ResampledEstimates]:
    """Fit all the series, or enough to follow the curve, by bisection. The keys are positions."""
    fits = {0: first}

    def fit(positions: Sequence[int]) -> None:
        if new := [k for k in positions if k not in fits]:
            fits.update(zip(new, fitter.fit_whole([sets[k] for k in new], "Series"), strict=True))

    if fits_all or len(sets) <= _MOST_TIMES_TO_FIT_ALL:
        fit(range(len(sets)))
        return fits
    ends = np.linspace(0, len(sets) - 1, _FIRST_STRETCHES + 1).round().astype(int).tolist()
    stretches = list(pairwise(ends))
    while stretches := [(start, end) for start, end in stretches if end - start > 1]:
        triples = [(start, (start + end) // 2, end) for start, end in stretches]
        fit(sorted({k for triple in triples for k in triple}))
        bent = [triple for triple in triples if not _is_straight(fits, *triple)]
        stretches = [half for triple in bent for half in pairwise(triple)]
    return fits


def _is_straight(fits: dict[int, ResampledEstimates], start: int, middle: int, end: int) -> bool:
    """Whether linear interpolation from ``start`` to ``end`` is accurate enough, given ``middle``.

    In ``values``, entries 0 and 1 are capacity and MI, and the rest are the PCDs.
    """
    share = (middle - start) / (end - start)
    line = (1 - share) * fits[start].values + share * fits[end].values
    allowed = np.max([fits[k].analytic_errors for k in (start, middle, end)], axis=0)
    allowed[2:] *= _PCD_ERRORS
    rises = np.diff([fits[k].values[:2] for k in (start, middle, end)], axis=0)
    is_steep = np.any(np.abs(rises) > _MAX_RISE_IN_ERRORS * allowed[:2])
    return not (is_steep or np.any(np.abs(fits[middle].values - line) > allowed))


def _interpolate(estimates: Sequence[Estimate[Any]], positions: Sequence[int]) -> Estimate[Floats]:
    """Stack the estimates made at ``positions``, and interpolate linearly between them.

    Each field of the result has a first axis of length ``positions[-1] + 1``.
    """
    places = np.interp(np.arange(positions[-1] + 1), positions, np.arange(len(positions)))
    before, after = np.floor(places).astype(int), np.ceil(places).astype(int)
    fields = []
    for field in map(np.array, zip(*(vars(each).values() for each in estimates), strict=True)):
        fields.append(field[before] + ((field[after] - field[before]).T * (places - before)).T)
    return Estimate(*fields)
