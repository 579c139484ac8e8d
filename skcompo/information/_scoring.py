"""From any classifier to log likelihood ratios for cells that it has not seen.

This is the whole protocol between ``ChannelCapacity`` and a classifier. A classifier must have
``fit``, and ``predict_proba`` or ``decision_function``. It is cloned and fitted in every fold.

A classifier that can share work between its folds, for example by warm starts along a path of
penalties, may offer to. Its ``fit`` then has a parameter ``folds``, and is called once with the
list of (train, test) rows. Besides fitting all the cells, it must set ``fold_proba_`` to the
probabilities of each fold's test cells in turn, at the frequencies of the classes in ``y``.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from inspect import signature
from typing import Any, NamedTuple

import numpy as np

from skcompo._utils.parallel import run_tasks
from skcompo._utils.storage import stored_record
from skcompo._utils.typing import Booleans, Floats, Integers, Table
from skcompo.information._bound import PRIOR_SHARE, log_ratios, normalise
from skcompo.information._folds import Folds
from skcompo.information._user_classifier import fit_clone

# Folds are aligned on up to about this many training cells of each input. With few folds, the noise
# of a smaller sample would show in the result.
_CELLS_TO_ALIGN = 5000
# Steps of that alignment. They are enough for a shrunken classifier, and more would chase an
# overfitted one.
_ALIGNMENT_STEPS = 4
# The spread of a decision function is measured on about this many cells of each input.
_CELLS_FOR_SPREAD = 300


@stored_record("decoder")
@dataclass(frozen=True)
class Decoder:
    """A fitted classifier, with what is needed to turn its output into log likelihood ratios.

    Attributes
    ----------
    classifier : classifier
    frequencies : ndarray of shape (n_inputs,)
        Those of the inputs, as the classifier's probabilities assume them.
    prior_share : float
        The floor of the likelihood ratios.
    spread : float
        Divides the output of ``decision_function``, whose large margins would saturate a softmax.
    """

    classifier: Any
    frequencies: Floats
    prior_share: float
    spread: float = 1.0

    def scores(self, table: Table) -> Floats:
        return log_ratios(self.probabilities(table), self.frequencies, self.prior_share)

    def predict(self, table: Table) -> Floats:
        """The posteriors of equally likely inputs, of shape (n_cells, n_inputs)."""
        return normalise(self.scores(table)).T

    def probabilities(self, table: Table) -> Floats:
        if hasattr(self.classifier, "predict_proba"):
            output = np.asarray(self.classifier.predict_proba(table), dtype=float).T
        else:
            output = normalise(_decisions(self.classifier, table) / self.spread)
        return _checked(output, self.classifier, len(self.frequencies))


class FoldScores(NamedTuple):
    """The scores of one fold's test cells, and their centre if the folds must be aligned."""

    scores: Floats
    centre: Floats | None


@dataclass(frozen=True)
class TrainingData:
    """What a classifier is fitted to. ``table_of(rows)`` gives a new table of those cells."""

    table_of: Callable[[Integers], Table]
    codes: Integers
    groups: Integers | None = None


def offers_folds(classifier: Any) -> bool:
    """Whether the classifier offers to fit all the folds in one call."""
    return _fit_takes_folds(type(classifier))  # type: ignore[arg-type]


def held_out_scores(
    classifier: Any, data: TrainingData, folds: Folds, *, refit: bool, **workers: Any
) -> tuple[Floats, Decoder | None]:
    """Score each fold's test cells with a classifier that was fitted to its training cells.

    Parameters
    ----------
    classifier : classifier
        It is cloned.
    data : TrainingData
    folds : Folds
    refit : bool
        Whether a decoder for new cells is wanted too.
    **workers
        ``task_size``, ``n_jobs`` and the other options of ``run_tasks``.

    Returns
    -------
    scores : ndarray of shape (n_inputs, n_tested)
    decoder : Decoder or None
        Fitted to all the cells.
    """
    everything = np.arange(len(data.codes))
    if offers_folds(classifier):
        decoder = fit_decoder(classifier, data, everything, folds=folds.splits())
        output = np.asarray(decoder.classifier.fold_proba_, dtype=float).T
        probabilities = _checked(output, classifier, len(decoder.frequencies))
        return log_ratios(probabilities, decoder.frequencies, PRIOR_SHARE), decoder
    tasks = [(classifier, data, folds, k) for k in [*range(len(folds.tests)), *[None] * refit]]
    results: list[Any] = run_tasks(_fit_fold, tasks, description="Folds", **workers)
    last = results.pop() if refit else None
    return join_folds(results), last


def fit_decoder(classifier: Any, data: TrainingData, rows: Integers, **options: Any) -> Decoder:
    """Fit a clone of the classifier to these cells. ``options`` go to its ``fit``."""
    codes, groups = data.codes[rows], None if data.groups is None else data.groups[rows]
    fitted = fit_clone(classifier, data.table_of(rows), codes, groups, **options)
    decoder = Decoder(fitted, np.bincount(codes) / len(codes), PRIOR_SHARE)
    if hasattr(fitted, "predict_proba"):
        return decoder
    if not hasattr(fitted, "decision_function"):
        raise TypeError(
            "estimator must be a classifier with predict_proba or decision_function, and "
            f"{classifier!r} has neither."
        )
    decisions = _decisions(fitted, data.table_of(rows[_sample(codes, _CELLS_FOR_SPREAD)]))
    return replace(decoder, spread=max(float((decisions - decisions.mean(axis=0)).std()), 1.0))


def score_fold(predict: Callable[[Integers], Floats], folds: Folds, fold: int) -> FoldScores:
    """The log likelihood ratios of one fold's test cells.

    ``predict(rows)`` gives the probabilities, of shape (n_inputs, n_rows), of that fold's model.

    A penalised model draws its boundaries about the training mean, which moves away from an input
    that is held out. Its scores then favour that very input, which would pass for information. So
    if the folds are unbalanced, each also measures the centre of its scores on its training cells.
    """
    training: Booleans = folds.training[fold]
    counts = np.bincount(folds.codes, training)

    def score(rows: Integers) -> Floats:
        return log_ratios(predict(rows), counts / counts.sum(), PRIOR_SHARE)

    if not folds.are_unbalanced:
        return FoldScores(score(folds.tests[fold]), None)
    rows = np.flatnonzero(training)[_sample(folds.codes[training], _CELLS_TO_ALIGN)]
    return FoldScores(score(folds.tests[fold]), _balanced_centre(score(rows), folds.codes[rows]))


def join_folds(results: Sequence[FoldScores]) -> Floats:
    """The scores of all the folds side by side, moved to a common centre if they have centres."""
    centres = [centre for _, centre in results if centre is not None]
    if not centres:
        return np.hstack([scores for scores, _ in results])
    shifts = np.array(centres) - np.mean(centres, axis=0)
    pairs = zip(results, shifts, strict=True)
    return np.hstack([own.scores - shift[:, None] for own, shift in pairs])


def _fit_fold(
    classifier: Any, data: TrainingData, folds: Folds, fold: int | None
) -> FoldScores | Decoder:
    """One fold's scores or, for None, a decoder fitted to all the cells."""
    if fold is None:
        return fit_decoder(classifier, data, np.arange(len(data.codes)))
    decoder = fit_decoder(classifier, data, np.flatnonzero(folds.training[fold]))
    return score_fold(lambda rows: decoder.probabilities(data.table_of(rows)), folds, fold)


def _balanced_centre(scores: Floats, codes: Integers) -> Floats:
    """What to take from each input's scores for equal mean posteriors, at equal frequencies.

    It is found by iterative proportional fitting. A plain mean of the scores would depend on how
    often a probability is exactly 0.
    """
    posteriors, weights = normalise(scores), (1 / np.bincount(codes))[codes]
    odds = np.ones(len(scores))
    for _ in range(_ALIGNMENT_STEPS):
        odds = 1 / (posteriors @ (weights / (odds @ posteriors)))
    return -np.log(odds)


def _sample(codes: Integers, size: int) -> Integers:
    """Evenly spaced rows of each input: all of them, or from ``size`` to twice that."""
    members = [np.flatnonzero(codes == x) for x in range(codes.max() + 1)]
    return np.concatenate([own[:: max(len(own) // size, 1)] for own in members])


def _decisions(classifier: Any, table: Table) -> Floats:
    decisions = np.asarray(classifier.decision_function(table), dtype=float)
    return np.array([-decisions, decisions]) / 2 if decisions.ndim == 1 else decisions.T


def _checked(probabilities: Floats, classifier: Any, n_inputs: int) -> Floats:
    name = type(classifier).__name__
    if len(probabilities) != n_inputs:
        raise ValueError(
            f"{name} gave {len(probabilities)} scores a cell for {n_inputs} inputs. It must give "
            "one score for each input."
        )
    if not np.isfinite(probabilities).all():
        raise ValueError(f"{name} gave probabilities that are NaN. Try another classifier.")
    return probabilities.clip(1e-300, np.inf, order="C")


@cache
def _fit_takes_folds(cls: Any) -> bool:
    return hasattr(cls, "fit") and "folds" in signature(cls.fit).parameters
