"""Information measured on cells that the classifier has not seen."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import _safe_indexing

from skcompo._dispatch import run_timed
from skcompo._typing import Floats, Integers
from skcompo.information._bound import (
    PRIOR_SHARE,
    Calibration,
    Evidence,
    balanced_pair_accuracy,
    calibrate,
    confusion_counts,
    evaluate,
)
from skcompo.information._cells import Cells
from skcompo.information._conditioning import Conditioning
from skcompo.information._crossfit import cross_fitted_bound
from skcompo.information._decoders import Decoder, fit_decoder
from skcompo.information._folds import Fold, make_folds
from skcompo.information._measurement import BITS_PER_NAT, Measurement, Recipe, in_bits
from skcompo.information._model import Problem
from skcompo.information._selection import Search, select_model

_SPARE_FOLDS = 5
_FOREST_CELLS = 20_000
_FOREST_MARGIN = 0.02  # Nats by which the forest must beat the smooth model.


def measure_heldout(recipe: Recipe, cells: Cells, *, refit: bool) -> Measurement:
    """Every figure from one set of out-of-fold scores. ``refit`` adds a decoder for new cells."""
    m = len(cells.classes)
    folds = _folds(recipe, cells)
    decoder: Decoder | None
    if recipe.is_built_in:
        problem = Problem(cells.X, cells.side, cells.codes, m)
        scores, decoder, converged = _built_in_scores(recipe, problem, folds, recipe.classifier)
    else:
        scores, decoder, converged = (*_own_scores(recipe, cells, folds, refit), True)
    tested = np.concatenate([test for _, test in folds])
    codes, units = cells.codes[tested], _units(cells, tested)
    if len(cells.side):
        side_scores, for_weights, side_decoder, side_converged = _side_scores(recipe, cells, folds)
        converged &= side_converged
        side, joint = (
            calibrate(Evidence.gather(table, codes), cells.counts / len(cells.codes))
            for table in (side_scores, scores)
        )
        conditioning = Conditioning(side_decoder, side, joint)
        scores = conditioning.scores(scores, side_scores)
        evidence = conditioning.evidence(scores, for_weights, codes, units)
    else:
        conditioning, evidence = None, Evidence.gather(scores, codes, units=units)
    measurement = _summarise(recipe, evidence)
    return replace(
        measurement,
        converged=converged and measurement.converged,
        confusion=confusion_counts(scores, codes, measurement.calibration),
        decoder=decoder,
        conditioning=conditioning,
    )


def _folds(recipe: Recipe, cells: Cells) -> list[Fold]:
    study = (cells.X, cells.codes, cells.classes, cells.groups)
    try:
        return make_folds(recipe.cv, *study, seed=recipe.seed, rows=cells.rows)
    except ValueError:
        if not recipe.is_resample or cells.groups is None:
            raise
    # A splitter that suits the study may find too few groups in a subsample, or after a shuffle
    # put all of an input's groups in one fold.
    return make_folds(_SPARE_FOLDS, *study, seed=recipe.seed)


def _summarise(recipe: Recipe, evidence: Evidence) -> Measurement:
    def maximise(distribution: Floats | None, start: Calibration | None = None) -> Calibration:
        return calibrate(evidence, distribution, start, tol=recipe.tol, max_iter=recipe.max_iter)

    m = len(evidence.scores)
    uniform = maximise(np.full(m, 1 / m))
    is_uniform = np.array_equal(recipe.distribution, uniform.distribution)
    given = uniform if is_uniform else maximise(recipe.distribution)
    best = maximise(None, uniform)
    information = in_bits(given.value, given.distribution)
    uniform_se = evaluate(evidence, uniform)[1]
    # Where there may be no information at all, what a better distribution adds is mostly luck.
    trust = 1 - (uniform_se / uniform.value) ** 2 if uniform.value > uniform_se else 0.0
    fair = min(
        cross_fitted_bound(evidence, uniform, np.random.default_rng(recipe.seed)), best.value
    )
    capacity = in_bits(uniform.value + trust * max(fair - uniform.value, 0.0), uniform.distribution)
    choice_se = best.value - fair  # One errs high and the other low, and the low one is reported.
    return Measurement(
        capacity=max(capacity, information),
        capacity_se=float(np.hypot(evaluate(evidence, best)[1], choice_se)) * BITS_PER_NAT,
        choice_se=choice_se * BITS_PER_NAT,
        optimal_distribution=best.distribution,
        information=information,
        information_se=(uniform_se if is_uniform else evaluate(evidence, given)[1]) * BITS_PER_NAT,
        calibration=given,
        n_iter=best.n_iter,
        converged=recipe.tol == 0 or all(fit.converged for fit in (uniform, given, best)),
        pcd=balanced_pair_accuracy(evidence, uniform),
    )


def _units(cells: Cells, tested: Integers) -> Integers | None:
    """What is independent: groups, else cells, which a repeated splitter tests several times."""
    if cells.groups is not None:
        return cells.groups[tested]
    return tested if np.bincount(tested).max() > 1 else None


def _built_in_scores(
    recipe: Recipe, problem: Problem, folds: list[Fold], search: Search
) -> tuple[Floats, Decoder, bool]:
    model, scores, converged = select_model(
        problem, folds, search, seed=recipe.seed, n_jobs=recipe.n_jobs
    )
    frequencies = np.bincount(problem.codes) / len(problem.codes)
    return scores, Decoder(model, frequencies, PRIOR_SHARE), converged


def _side_scores(
    recipe: Recipe, cells: Cells, folds: list[Fold]
) -> tuple[Floats, Floats, Decoder, bool]:
    """What the side variables alone say: out of fold, for the weights, and of new cells.

    Whatever this misses is credited to the response, so a forest is tried too. It follows what
    is not smooth, such as doses that were run in turn over the time of acquisition.
    """
    side, m = cells.X[:, cells.side], len(cells.classes)
    tested = np.concatenate([test for _, test in folds])
    _check_levels_are_learnt(side, folds)
    problem = Problem(side, cells.side[:0], cells.codes, m)
    scores, decoder, converged = _built_in_scores(recipe, problem, folds, Search())
    is_one_category = np.isin(side, (0, 1)).all() and np.all(side.sum(axis=1) == 1)
    if not is_one_category:
        from sklearn.ensemble import RandomForestClassifier  # Slow to import, and seldom needed.

        forest = RandomForestClassifier(
            20,
            min_samples_leaf=3,
            max_features=None,
            max_samples=0.9 * min(_FOREST_CELLS / len(side), 1.0),
            random_state=recipe.seed,
        )
        # Centred, because a forest works in single precision.
        pipeline = make_pipeline(StandardScaler(), forest)
        only_side = replace(cells, X=side, n_responses=side.shape[1], frame=None)
        rival, rival_decoder = _own_scores(
            replace(recipe, classifier=pipeline, verbose=0), only_side, folds, True
        )
        smooth, rough = (
            calibrate(Evidence.gather(table, cells.codes[tested]), np.full(m, 1 / m)).value
            for table in (scores, rival)
        )
        if rival_decoder and rough > smooth + _FOREST_MARGIN:
            return rival, rival, rival_decoder, converged
    # Weights from the fit to all cells balance a category exactly.
    return scores, decoder.scores(side[tested]), decoder, converged


def _check_levels_are_learnt(side: Floats, folds: list[Fold]) -> None:
    members = side[:, np.isin(side, (0, 1)).all(axis=0)] > 0
    unseen = [members[test][:, ~members[train].any(axis=0)].any(axis=1) for train, test in folds]
    if (share := np.concatenate(unseen).mean()) > 0.5:
        raise ValueError(
            f"For {share:.0%} of the cells, the category of a side variable never occurs in "
            "training, so nothing can be conditioned on it. That happens when groups holds out "
            "whole categories: give a batch as groups or as a side variable, not as both. If it "
            "is a quantity in whole numbers, such as age, standardise it."
        )


def _own_scores(
    recipe: Recipe, cells: Cells, folds: list[Fold], refit: bool
) -> tuple[Floats, Decoder | None]:
    counts = np.array([np.bincount(cells.codes[train]) for train, _ in folds])
    folds_differ = bool(np.ptp(counts, axis=0).any())
    splits: list[tuple[Integers, Integers | None]] = [
        (np.flatnonzero(train), test) for train, test in folds
    ]
    if refit:
        splits.append((np.arange(len(cells.codes)), None))
    results: list[Any] = run_timed(
        _fit_split,
        [(recipe, cells, train, test, folds_differ) for train, test in splits],
        n_jobs=recipe.n_jobs,
        verbose=recipe.verbose,
        description="Folds",
        foreign=True,
    )
    decoder = results.pop() if refit else None
    return np.hstack(results), decoder


def _fit_split(
    recipe: Recipe, cells: Cells, train: Integers, test: Integers | None, folds_differ: bool
) -> Floats | Decoder:
    """The scores of the test cells, or if there are none the decoder itself."""
    table, codes = _safe_indexing(cells.table, train), cells.codes[train]
    decoder = fit_decoder(recipe.classifier, table, codes, PRIOR_SHARE, measure_prior=folds_differ)
    return decoder if test is None else decoder.scores(_safe_indexing(cells.table, test))
