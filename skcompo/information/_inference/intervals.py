"""Confidence intervals: for one set of responses, and for differences between sets."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import clone

from skcompo._utils.typing import Floats, Integers, Seed, Table
from skcompo.information._capacity import ChannelCapacity
from skcompo.information._cells import Cells
from skcompo.information._inference.results import ConfidenceInterval, Estimate, ResponseComparison
from skcompo.information._inference.subsampling import (
    ResponseSet,
    SubsampleFitter,
    SubsamplingParams,
)
from skcompo.information._inference.uncertainty import ResampledEstimates
from skcompo.information._layout import Layout, flatten_tracks
from skcompo.information._study import CapacityStudy, read_study

# A subsample must drop one unit of an input and still have two, to train on and to test.
_FEWEST_UNITS_TO_SUBSAMPLE = 3


def confidence_interval(
    estimator: ChannelCapacity,
    X: Table,
    y: Any,
    *,
    groups: Any = None,
    n_resamples: int = 100,
    fraction: float = 0.8,
    confidence_level: float = 0.95,
    n_jobs: int | None = None,
    random_state: Seed = 0,
    verbose: int = 0,
) -> ConfidenceInterval:
    """Intervals for capacity, mutual information and PCD, by subsampling.

    The estimator is refitted to parts of the cells, drawn without replacement, and the spread is
    scaled to the whole study. The interval reaches further above the estimate than below it,
    because a small study can hide a weak signal. It cannot show a code that the classifier misses.

    Parameters
    ----------
    estimator : ChannelCapacity
        The method and the classifier. It is not changed.
    X : table of shape (n_cells, n_columns), or array of shape (n_cells, n_times, n_markers)
        The responses, and any side variables.
    y : array-like of shape (n_cells,)
        The stimulus.
    groups : array-like of shape (n_cells,), optional
        Wells or replicates, which are then drawn whole. Each input needs at least three.
    n_resamples : int, default=100
        The number of subsamples.
    fraction : float, default=0.8
        The share of the cells, or of the groups, in each.
    confidence_level : float, default=0.95
        The level of the intervals.
    n_jobs : int or None, default=None
        Fits to run at once. It does not change the result.
    random_state : int, Generator, RandomState or None, default=0
        Seeds the subsamples.
    verbose : int, default=0
        If positive, show a progress bar.

    Returns
    -------
    ConfidenceInterval

    Examples
    --------
    >>> from skcompo.datasets import make_dose_response
    >>> study = make_dose_response(family="normal", random_state=0)
    >>> result = confidence_interval(ChannelCapacity(), study.data, study.target, n_resamples=20)
    >>> result.capacity.low < study.capacity < result.capacity.high
    True
    """
    subsampling = _subsampling(
        n_resamples, fraction, confidence_level, n_jobs, random_state, verbose
    )
    study = open_study(estimator, X, y, groups)
    (estimates,) = _estimate_on_same_cells(study, [np.arange(study.cells.n_responses)], subsampling)
    return to_interval(estimates, study, confidence_level)


def compare_responses(
    estimator: ChannelCapacity,
    X: Table,
    y: Any,
    first: Any,
    second: Any,
    *,
    groups: Any = None,
    n_resamples: int = 100,
    fraction: float = 0.8,
    confidence_level: float = 0.95,
    n_jobs: int | None = None,
    random_state: Seed = 0,
    verbose: int = 0,
) -> ResponseComparison:
    """How much more one set of columns tells than another, in the same cells.

    Both sets are measured on the same cells, subsamples and folds, so the error that they share
    cancels from the difference.

    Parameters
    ----------
    estimator, X, y
        As in :func:`confidence_interval`. Side variables apply to both sets.
    first, second : column, list of columns, slice or mask
        Names or positions of response columns. They may overlap. Other columns are not read.
        A marker's name selects all its times, as does its position in an array of tracks. A time,
        or a slice between times with both ends included, selects those of every marker.
    groups, n_resamples, fraction, confidence_level, n_jobs, random_state, verbose
        As in :func:`confidence_interval`.

    Returns
    -------
    ResponseComparison
        Its differences are ``first`` minus ``second``.

    Examples
    --------
    The whole series against its first peak:

    >>> from skcompo.datasets import make_dose_response
    >>> study = make_dose_response(family="pulse", random_state=0)
    >>> X, y, model = study.data, study.target, ChannelCapacity(method="slemi")
    >>> compare_responses(model, X, y, slice(None), 2, n_resamples=20).capacity_difference.low > 0
    True
    """
    subsampling = _subsampling(
        n_resamples, fraction, confidence_level, n_jobs, random_state, verbose
    )
    study, sets = _open_two_sets(estimator, X, y, groups, first, second)
    one, other = _estimate_on_same_cells(study, sets, subsampling)
    difference = to_interval(one.minus([other]), study, confidence_level, signed=True)
    return ResponseComparison(
        inputs=difference.inputs,
        first=to_interval(one, study, confidence_level),
        second=to_interval(other, study, confidence_level),
        capacity_difference=difference.capacity,
        pcd_difference=difference.pcd,
        confidence_level=confidence_level,
        mutual_information_difference=difference.mutual_information,
    )


def synergy(
    estimator: ChannelCapacity,
    X: Table,
    y: Any,
    first: Any,
    second: Any,
    *,
    groups: Any = None,
    n_resamples: int = 100,
    fraction: float = 0.8,
    confidence_level: float = 0.95,
    n_jobs: int | None = None,
    random_state: Seed = 0,
    verbose: int = 0,
) -> Estimate[float]:
    """How much more two sets of columns tell together than the sum of what they tell apart.

    It is ``I(both) - I(first) - I(second)``, where each term is the mutual information at the
    estimator's ``input_distribution``. A negative value is redundancy: the sets repeat each other.

    Parameters
    ----------
    estimator, X, y, first, second
        As in :func:`compare_responses`.
    groups, n_resamples, fraction, confidence_level, n_jobs, random_state, verbose
        As in :func:`confidence_interval`.

    Returns
    -------
    Estimate
        In bits. All three terms use the same cells, subsamples and folds.

    References
    ----------
    Schneidman, Bialek and Berry (2003). Synergy, redundancy, and independence in population codes.
    Journal of Neuroscience 23, 11539-11553.

    Examples
    --------
    Neither of two switches says anything about whether they differ, but together they say all:

    >>> import numpy as np
    >>> generator = np.random.default_rng(0)
    >>> switches = generator.integers(2, size=(400, 2))
    >>> X, y = generator.normal(switches, 0.1), switches[:, 0] ^ switches[:, 1]
    >>> round(synergy(ChannelCapacity(), X, y, 0, 1, n_resamples=5).value, 1)
    1.0
    """
    subsampling = _subsampling(
        n_resamples, fraction, confidence_level, n_jobs, random_state, verbose
    )
    study, sets = _open_two_sets(estimator, X, y, groups, first, second)
    both, *parts = _estimate_on_same_cells(study, [np.union1d(*sets), *sets], subsampling)
    return to_interval(both.minus(parts), study, confidence_level, signed=True).mutual_information


def open_study(
    estimator: ChannelCapacity,
    X: Table,
    y: Any,
    groups: Any,
    only: dict[str, Any] | None = None,
    relabel: Callable[[Cells], Cells] | None = None,
) -> CapacityStudy:
    """Check that the estimator is a ChannelCapacity, and call ``read_study`` on a clone of it."""
    if not isinstance(estimator, ChannelCapacity):
        raise TypeError(
            f"estimator must be a ChannelCapacity, not a {type(estimator).__name__}. Put "
            "classifiers and preprocessing inside it: ChannelCapacity(make_pipeline(...))."
        )
    return read_study(clone(estimator), X, y, groups, only, relabel)


def response_columns(X: Table, layout: Layout, selection: Any, what: str) -> Integers:
    """Turn the user's selection of columns of X into positions among the response columns.

    The selection's order is kept, and side variables are dropped. ``what`` names it in errors.
    """
    positions = layout.find(flatten_tracks(X)[0], selection, what)
    positions = positions[~np.isin(positions, layout.side)]
    if len(positions) == 0:
        raise ValueError(f"{what} selects no response column. Give it at least one.")
    return np.searchsorted(layout.responses, positions)


def rows_to_resample(
    study: CapacityStudy, sets: list[Integers], subsampling: SubsamplingParams, *, warn: bool = True
) -> Integers:
    """The rows that can be used with all these sets of responses. Raises if they are too few."""
    if not subsampling.n_resamples:
        return study.usable_rows(*sets, warn=warn)
    fewest = _FEWEST_UNITS_TO_SUBSAMPLE
    return study.usable_rows(*sets, fewest=fewest, purpose=" for subsampling", warn=warn)


def to_interval(
    estimates: ResampledEstimates, study: CapacityStudy, level: float, *, signed: bool = False
) -> ConfidenceInterval:
    """Split the flat vector of estimates into capacity, MI and PCD, with inputs in dose order.

    ``signed`` says that the estimates are differences, whose intervals may reach below 0.
    """
    order = study.dose_order
    m = len(order)
    highest = np.r_[np.full(2, np.log2(m)), np.ones(m * m)]
    fields = vars(estimates.intervals(level, -highest if signed else 0 * highest, highest)).values()
    capacity, information = (Estimate(*(float(field[k]) for field in fields)) for k in (0, 1))
    pcd: Estimate[Floats] = Estimate(
        *(field[2:].reshape(m, m)[np.ix_(order, order)] for field in fields)
    )
    return ConfidenceInterval(study.cells.classes[order], capacity, information, pcd, level)


def _open_two_sets(
    estimator: ChannelCapacity, X: Table, y: Any, groups: Any, first: Any, second: Any
) -> tuple[CapacityStudy, list[Integers]]:
    selections = {"first": first, "second": second}
    study = open_study(estimator, X, y, groups, selections)
    layout = study.cells.layout
    return study, [
        np.sort(response_columns(X, layout, own, what)) for what, own in selections.items()
    ]


def _estimate_on_same_cells(
    study: CapacityStudy, sets: list[Integers], subsampling: SubsamplingParams
) -> list[ResampledEstimates]:
    """Estimate each set of responses on the same cells and subsamples.

    A set's gaps are interpolated from its own columns only.
    """
    rows = rows_to_resample(study, sets, subsampling)
    response_sets = [ResponseSet(study.cells, rows, own, own) for own in sets]
    fitter = SubsampleFitter(study.params, subsampling, len(sets))
    return fitter.add_subsamples(response_sets, fitter.fit_whole(response_sets))


def _subsampling(n_resamples: int, *options: Any) -> SubsamplingParams:
    if n_resamples == 0:
        raise ValueError("n_resamples is 0, and a spread needs at least 2.")
    return SubsamplingParams(n_resamples, *options)
