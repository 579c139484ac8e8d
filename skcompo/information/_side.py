"""Decoding the input given side variables, with both classifiers scored on held-out cells.

The classifier reads the responses and the side variables, and the side model reads only the latter.
This module fits the two. ``_conditioning`` divides one posterior by the other and weighs the cells.
``_side_design`` and ``_adjustment`` matter only if side variables belong to whole wells.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skcompo._utils.storage import stored_record
from skcompo._utils.typing import Floats, Integers, Table
from skcompo.information._adjustment import SideAdjuster
from skcompo.information._bound import Calibration, ScoredCells, calibrate, normalise
from skcompo.information._cells import Cells
from skcompo.information._conditioning import Conditioning
from skcompo.information._decoder.classifier import ResponseClassifier
from skcompo.information._decoder.views.columns import BASES, ColumnBasis
from skcompo.information._estimate import Decoding
from skcompo.information._folds import INTERNAL_FOLDS, Folds, make_folds
from skcompo.information._maximisation import Bound, maximise_bound
from skcompo.information._params import CapacityParams
from skcompo.information._scoring import Decoder, offers_folds
from skcompo.information._side_design import (
    check_side_variables,
    find_batches,
    folds_hide_the_design,
    is_one_category,
    reveals_wells,
)

# The default side model. Smaller leaves give noisy weights, and larger ones blur the steps.
_N_TREES, _CELLS_IN_A_LEAF = 20, 8
# Each of its trees learns from at most about this many cells.
_MOST_CELLS_FOR_A_TREE = 20_000
# The nats that the side estimator must add to a smooth model. Short of that it only adds noise.
_MIN_GAIN = 0.003
# For the pool of the two classifiers, in nats.
_TOLERANCE = 1e-8


@stored_record("side model")
@dataclass(frozen=True)
class SideModel:
    """q(input | side variables): a classifier, and a regression that recalibrates it.

    Attributes
    ----------
    first : Decoder
        The side estimator. In a model that release 0.1.0 saved, it is a regressor.
    regression : ResponseClassifier
        It reads the side variables, followed by the side estimator's probabilities.
    """

    first: Any
    regression: Any

    def predict_proba(self, side: Table) -> Floats:
        features = np.hstack([np.asarray(side), self.first.predict(side)])
        return np.asarray(self.regression.predict_proba(features))


class _SideFit(NamedTuple):
    """Log likelihood ratios from the side variables alone, with a column for each cell."""

    held_out: Floats  # For the denominator of the ratio.
    in_sample: Floats  # For the weights. The fit to all cells balances a category exactly.
    decoder: Decoder


def decode_given_side(params: CapacityParams, cells: Cells, folds: Folds, refit: bool) -> Decoding:
    """The likelihood ratios of the tested cells given their side variables, and their weights.

    The ratio is ``q(input | responses, side) / q(input | side)``, and both are cross-fitted.

    Parameters
    ----------
    params : CapacityParams
    cells : Cells
    folds : Folds
        Those of the numerator. The denominator has its own.
    refit : bool
        Whether to fit a decoder to all the cells too, for predictions.
    """
    check_side_variables(cells, folds, is_resample=params.is_resample)
    classifier, hides_design = params.classifier, folds_hide_the_design(cells, folds)
    if hides_design and not offers_folds(classifier):
        classifier = make_pipeline(SideAdjuster(cells.n_responses, params.seed), classifier)
    joint_scores, decoder = params.score_folds(classifier, cells, folds, refit)
    side_fit = _fit_side_model(params, cells)
    side_scores, propensity_scores = (each.take(folds.tested, axis=1) for each in side_fit[:2])

    codes, units = cells.codes[folds.tested], folds.units(cells.groups)
    frequencies = cells.counts / len(cells.codes)
    side = calibrate(ScoredCells.weigh(side_scores, codes), frequencies)
    if hides_design:
        joint, side_weight = _pool_with_side_model(joint_scores, side_scores, codes, side)
    else:
        joint, side_weight = calibrate(ScoredCells.weigh(joint_scores, codes), frequencies), 0.0
    conditioning = Conditioning(side_fit.decoder, side, joint, side_weight)
    scores = conditioning.scores(joint_scores, side_scores)
    scored = conditioning.weigh(scores, propensity_scores, codes, units)
    is_applied = conditioning.is_applied(propensity_scores)
    return Decoding(scored, folds.tested, decoder, conditioning, is_applied)


def _pool_with_side_model(
    joint_scores: Floats, side_scores: Floats, codes: Integers, side: Calibration
) -> tuple[Calibration, float]:
    """The classifier's calibration and the side model's weight, by maximum likelihood.

    Folds that hide the design leave the classifier knowing some or none of what the side variables
    predict. The numerator must know it once, as the denominator does, for it to cancel.
    """
    p = side.distribution
    scores = np.array([joint_scores, side.log_posterior(side_scores) - np.log(p)[:, None]])
    bound = Bound(scores[None], ScoredCells.weigh(joint_scores, codes).weights, p)
    best = maximise_bound(bound, np.r_[np.log(p), 0.5, 0.5][None], tol=_TOLERANCE)
    *intercepts, temperature, side_weight = best.parameters[0]
    return Calibration(best.values[0], p, temperature, np.array(intercepts)), side_weight


def _fit_side_model(params: CapacityParams, cells: Cells) -> _SideFit:
    """Predict the input from the side variables. Whatever this misses can pass for signal.

    The last step is always a logistic regression on smooth functions of the side variables. It also
    reads the side estimator's out-of-fold probabilities, if they help. Weights from a regression
    balance everything that it reads, which the probabilities of a forest would not.
    """
    side = cells.side_as_responses()
    # Which inputs each plate had is a fact of the design, not a guess about unseen wells. So wells
    # are held out only if a side variable would identify them.
    if reveals_wells(cells):
        folds = make_folds(INTERNAL_FOLDS, side, params.seed, find_batches(cells))
    else:
        side = replace(side, groups=None)
        folds = make_folds(INTERNAL_FOLDS, side, params.seed)

    def fit(classifier: Any, features: Cells) -> _SideFit:
        scores, decoder = params.score_folds(classifier, features, folds, refit=True)
        assert decoder is not None
        in_sample = decoder.scores(features.table_of(np.arange(len(features.X))))
        return _SideFit(scores.take(np.argsort(folds.tested), axis=1), in_sample, decoder)

    regression = ResponseClassifier([(basis, ColumnBasis(basis)) for basis in BASES])
    smooth = fit(regression, side)
    if params.side_classifier is None and is_one_category(cells):
        return smooth
    estimator = params.side_classifier
    first = fit(_default_forest(len(side.X), params.seed) if estimator is None else estimator, side)
    stacked = fit(regression, side.with_features(np.hstack([side.X, normalise(first.held_out).T])))
    before, after = (
        _information(ScoredCells.weigh(own.held_out, side.codes)) for own in (smooth, stacked)
    )
    if after < before + _MIN_GAIN:
        return smooth
    model = SideModel(first.decoder, stacked.decoder.classifier)
    return stacked._replace(decoder=replace(stacked.decoder, classifier=model))


def _information(cells: ScoredCells) -> float:
    return calibrate(cells, np.full(len(cells.scores), 1 / len(cells.scores))).value


def _default_forest(n_cells: int, seed: int) -> Any:
    """A forest follows what is abrupt, such as doses run in turn or laid out on a plate."""
    from sklearn.ensemble import RandomForestClassifier  # Slow to import, and seldom needed.

    forest = RandomForestClassifier(
        _N_TREES,
        min_samples_leaf=_CELLS_IN_A_LEAF,
        max_features=None,
        max_samples=None if n_cells < 2 * _MOST_CELLS_FOR_A_TREE else _MOST_CELLS_FOR_A_TREE,
        random_state=seed,
    )
    # Standardised, because a forest works in single precision.
    return make_pipeline(StandardScaler().set_output(transform="default"), forest)
