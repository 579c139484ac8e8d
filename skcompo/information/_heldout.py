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
from skcompo.information._folds import SPARE_FOLDS, Folds, make_folds
from skcompo.information._params import CapacityParams
from skcompo.information._side import decode_given_side
from skcompo.information._side_design import find_batches

# One misread cell, of a kind too rare to be in the sample, stands for about this many bits. It is
# the ratio of lost information to misread cells for two normals far apart, which tends to π nats.
_BITS_PER_MISS = np.pi * BITS_PER_NAT
# The standard error that Wilson's interval implies for a count of 0.
_UNSEEN_MISSES = 2.0
# The spread of the cells' terms vanishes with the estimate, but a signal worth this many nats in
# all could have been missed. It is the 95% point of a likelihood ratio test.
_UNSEEN_NATS = 1.92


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
    return make_folds(SPARE_FOLDS, cells, params.seed, batches)


def _summarise(params: CapacityParams, decoding: Decoding, counts: Integers) -> CapacityEstimate:
    cells, m = decoding.cells, len(counts)

    def maximise(distribution: Floats | None, start: Calibration | None = None) -> Calibration:
        return calibrate(cells, distribution, start, tol=params.tol, max_iter=params.max_iter)

    uniform = maximise(np.full(m, 1 / m))
    is_uniform = np.array_equal(params.distribution, uniform.distribution)
    given = uniform if is_uniform else maximise(params.distribution)
    best = maximise(None, uniform)
    uniform_se = evaluate(cells, uniform)[1]
    information_se = uniform_se if is_uniform else evaluate(cells, given)[1]

    # The maximum errs high and the cross-fitted bound low. The low one is reported.
    generator = np.random.default_rng(params.seed)
    cross_fitted = min(cross_fitted_bound(cells, uniform, generator), best.value)
    # Where there may be no information at all, what a better distribution adds is mostly luck. So
    # that gain is shrunk, by the positive-part James-Stein factor.
    shrinkage = 1 - (uniform_se / uniform.value) ** 2 if uniform.value > uniform_se else 0.0
    gain = shrinkage * max(cross_fitted - uniform.value, 0.0)
    information = in_bits(given.value, given.distribution)
    capacity = max(in_bits(uniform.value + gain, uniform.distribution), information)

    is_applied = decoding.is_applied
    lacks_some_inputs = is_applied is not None and not is_applied.all()
    pcd = balanced_pair_accuracy(cells, uniform, is_applied if lacks_some_inputs else None)
    extra = _errors_of_unseen_misses([(capacity, best), (information, given)], pcd, counts)
    extra[:2] = np.hypot(
        extra[:2], _UNSEEN_NATS * BITS_PER_NAT * cells.inverse_sizes(given.distribution)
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


def _errors_of_unseen_misses(
    estimates: list[tuple[float, Calibration]], pcd: Floats, counts: Integers
) -> Floats:
    """What a few more misread cells would cost each estimate in bits, and then the flattened PCD.

    A sample in which no cell is misread has no spread, though the next sample might misread a few.
    ``counts`` (n_inputs,) are the cells of each input.
    """
    bits_per_miss = [
        _BITS_PER_MISS * min(bits, 1) * np.sum(fit.distribution**2 / counts)
        for bits, fit in estimates
    ]
    pcd_per_miss = np.abs(2 * pcd - 1) * (1 / counts + 1 / counts[:, None]) / 4
    return _UNSEEN_MISSES * np.concatenate([bits_per_miss, pcd_per_miss.ravel()])
