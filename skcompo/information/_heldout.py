"""The default method: information measured on cells that the classifier has not seen."""

import numpy as np

from skcompo._utils.typing import Floats, Integers
from skcompo.information._bound import (
    BITS_PER_NAT,
    Calibration,
    ScoredCells,
    balanced_pair_accuracy,
    calibrate,
    evaluate,
)
from skcompo.information._cells import Cells
from skcompo.information._chunks import chunk_threads
from skcompo.information._crossfit import cross_fitted_bound
from skcompo.information._estimate import CapacityEstimate, Decoding, in_bits
from skcompo.information._folds import INTERNAL_FOLDS, Folds, make_folds
from skcompo.information._params import CapacityParams
from skcompo.information._side import decode_given_side
from skcompo.information._side_design import find_batches

# The information lost per unit of misclassification rate, where that rate is small. For two normal
# distributions the ratio tends to π nats as they move apart.
_BITS_PER_MISCLASSIFICATION = np.pi * BITS_PER_NAT
# The standard error of a count of 0. Wilson's 95% interval for it reaches 1.96², which is about
# 1.96 times this.
_UNSEEN_MISCLASSIFICATIONS = 2.0
# The cluster-robust error vanishes as the estimate nears 0, although a weak signal may have been
# missed. A likelihood ratio test at the 5% level cannot detect less than this many nats, summed
# over the cells: half of 3.84, the 95% point of chi-squared with one degree of freedom.
_UNDETECTABLE_NATS = 1.92


def estimate_held_out(params: CapacityParams, cells: Cells, *, refit: bool) -> CapacityEstimate:
    """Capacity, mutual information and PCD, all from one set of out-of-fold scores.

    Parameters
    ----------
    params : CapacityParams
    cells : Cells
        Without gaps, unless the classifier takes them.
    refit : bool
        Whether to fit a decoder to all the cells too, for predictions.
    """
    folds = _make_folds(params, cells)
    with chunk_threads(params.n_jobs):
        if len(cells.side):
            decoding = decode_given_side(params, cells, folds, refit)
        else:
            scores, decoder = params.score_folds(params.classifier, cells, folds, refit)
            units = folds.units(cells.groups)
            scored = ScoredCells.weigh(scores, cells.codes[folds.tested], units=units)
            decoding = Decoding(scored, folds.tested, decoder)
        return _summarise(params, decoding, cells.counts)


def _make_folds(params: CapacityParams, cells: Cells) -> Folds:
    batches = find_batches(cells)
    try:
        return make_folds(params.cv, cells, params.seed, batches)
    except ValueError:
        if not params.is_resample or cells.groups is None:
            raise
    # A splitter that suits the study may find too few groups in a subsample, or after a shuffle
    # put all of an input's groups in one fold.
    return make_folds(INTERNAL_FOLDS, cells, params.seed, batches)


def _summarise(params: CapacityParams, decoding: Decoding, counts: Integers) -> CapacityEstimate:
    """Capacity, MI, PCD and their errors, from held-out scores and each input's number of cells.

    docs/capacity-mathematics.md gives the formulas, under "The held-out method".
    """
    cells, m = decoding.cells, len(counts)

    def maximise(distribution: Floats | None, start: Calibration | None = None) -> Calibration:
        return calibrate(cells, distribution, start, tol=params.tol, max_iter=params.max_iter)

    uniform = maximise(np.full(m, 1 / m))
    is_uniform = np.array_equal(params.distribution, uniform.distribution)
    given = uniform if is_uniform else maximise(params.distribution)
    best = maximise(None, uniform)
    uniform_se = evaluate(cells, uniform)[1]
    information_se = uniform_se if is_uniform else evaluate(cells, given)[1]

    # The maximum is biased upwards and the cross-fitted bound downwards. The lower is used.
    generator = np.random.default_rng(params.seed)
    cross_fitted = min(cross_fitted_bound(cells, uniform, generator), best.value)
    # If the MI at uniform input is hardly above its error, the gain from a better distribution is
    # mostly noise. So that gain is shrunk, by the positive-part James-Stein factor.
    shrinkage = 1 - (uniform_se / uniform.value) ** 2 if uniform.value > uniform_se else 0.0
    gain = shrinkage * max(cross_fitted - uniform.value, 0.0)
    information = in_bits(given.value, given.distribution)
    capacity = max(in_bits(uniform.value + gain, uniform.distribution), information)

    is_applied = decoding.is_applied
    lacks_some_inputs = is_applied is not None and not is_applied.all()
    pcd = balanced_pair_accuracy(cells, uniform, is_applied if lacks_some_inputs else None)
    # Three errors that the cluster-robust one misses are added in quadrature: misclassifications
    # too rare to be sampled, a signal too weak to detect, and the choice of the best distribution.
    # ``extra`` holds their total for capacity, for MI, and then for the flattened PCD.
    extra = _errors_of_unseen_misclassifications(
        [(capacity, best), (information, given)], pcd, counts
    )
    extra[:2] = np.hypot(
        extra[:2], _UNDETECTABLE_NATS * BITS_PER_NAT * cells.inverse_sizes(given.distribution)
    )
    extra[0] = np.hypot(extra[0], (best.value - cross_fitted) * BITS_PER_NAT)
    return CapacityEstimate(
        capacity=capacity,
        capacity_se=float(np.hypot(evaluate(cells, best)[1] * BITS_PER_NAT, extra[0])),
        information=information,
        information_se=float(np.hypot(information_se * BITS_PER_NAT, extra[1])),
        optimal_distribution=best.distribution,
        given=given,
        uniform=uniform,
        n_iter=best.n_iter,
        converged=params.tol == 0 or all(fit.converged for fit in (uniform, given, best)),
        decoding=decoding,
        pcd=pcd,
        extra_errors=extra,
    )


def _errors_of_unseen_misclassifications(
    estimates: list[tuple[float, Calibration]], pcd: Floats, counts: Integers
) -> Floats:
    """The change in each estimate that a few more misclassified cells would make.

    A sample with no misclassified cell has no variance, though the next sample might have a few.

    Parameters
    ----------
    estimates : list of (float, Calibration)
        Capacity and MI in bits, each with the calibration that gave it.
    pcd : ndarray of shape (n_inputs, n_inputs)
    counts : ndarray of shape (n_inputs,)
        The number of cells of each input.

    Returns
    -------
    errors : ndarray of shape (len(estimates) + n_inputs ** 2,)
        Those of the estimates in bits, and then those of the flattened PCD.
    """
    bits_per_miss = [
        _BITS_PER_MISCLASSIFICATION * min(bits, 1) * np.sum(fit.distribution**2 / counts)
        for bits, fit in estimates
    ]
    pcd_per_miss = np.abs(2 * pcd - 1) * (1 / counts + 1 / counts[:, None]) / 4
    return _UNSEEN_MISCLASSIFICATIONS * np.concatenate([bits_per_miss, pcd_per_miss.ravel()])
