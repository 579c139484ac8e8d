"""Choosing which views to pool, and their penalties, by the information that they reveal.

This is forward stepwise selection, followed by one backward pass. Every view is first scored
cheaply, by discriminant analysis. The view with the highest expected gain is then fitted properly,
and joins the pool if its gain is more than chance would give. That repeats until no expected gain
is large enough.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from skcompo._utils.extras import import_extra
from skcompo._utils.parallel import count_progress, run_tasks
from skcompo._utils.typing import Floats, Integers
from skcompo.information._adjustment import Adjustment, adjust_out_of_fold
from skcompo.information._bound import ScoredCells, log_normalise
from skcompo.information._cells import Cells
from skcompo.information._chunks import fast_precision
from skcompo.information._decoder.candidates import (
    ALPHA_STEP,
    USUAL_ALPHA,
    Candidate,
    Source,
    list_sources,
    screen_source,
)
from skcompo.information._decoder.model import Member, Pool
from skcompo.information._folds import Folds
from skcompo.information._maximisation import Bound, maximise_bound

# In a larger study, the views and penalties are chosen on a random part of this size.
_MAX_SELECTION_CELLS = 30_000
# The chosen views are then fitted twice, which pays only if the study is this many times as large.
_LEAST_THINNING = 1.5
# A view must add this many nats, summed over the cells. Pure noise does so once in 400 tries.
_MIN_TOTAL_GAIN = 4.0
# It must also add this many nats a cell, over the root of their number. That is about a seventh of
# the estimate's standard error, and less is not worth the time of a fit.
_MIN_GAIN_IN_ERRORS = 0.15
# With groups, the gain is summed over as many independent cells as they are worth. It must then be
# larger, because that number is itself estimated, and comes out high where wells are alike by luck.
_MIN_TOTAL_GAIN_WITH_GROUPS = 6.0
# The screen understates some views, so this share of the least gain is enough for a fit.
_SCREEN_SHARE = 0.5
# The screen may misjudge the information in a view by this share of it.
_SCREEN_ERROR = 0.05
# A view expected to add less than this share to the pool keeps the penalty of its screen.
_SHARE_TO_TUNE = 0.03
# The range of the penalty.
_LEAST_ALPHA, _MOST_ALPHA = USUAL_ALPHA * ALPHA_STEP**-5, USUAL_ALPHA * ALPHA_STEP**4
# A useless view keeps this weight. It moves no probability, but lets the caller see its scores.
_LEAST_WEIGHT = 1e-4
# Variance that the pool leaves unexplained is rounding if it is under this share of a view's own.
_LEAST_NEW_VARIANCE = 1e-4
# For the weights, in nats.
_TOLERANCE = 1e-5


class Selection(NamedTuple):
    """A fitted pool, and how it came about.

    Attributes
    ----------
    pool : Pool
    chosen : list of Candidate
        The candidate of each member, in the order in which they joined.
    gains : ndarray of shape (n_members,)
        The nats that each added to those before it.
    others : list of Candidate
        All the candidates, from the best by itself to the worst.
    is_informative : bool
        Whether any view revealed more than luck could.
    """

    pool: Pool
    chosen: list[Candidate]
    gains: Floats
    others: list[Candidate]
    is_informative: bool


class _PoolWeights(NamedTuple):
    """The best weights for some candidates, after the intercepts, and J in nats under them."""

    candidates: list[Candidate]
    parameters: Floats
    information: float


def select_pool(
    views: list[tuple[str, Any]],
    alpha: float | None,
    cells: Cells,
    folds: Folds | None,
    *,
    seed: int,
    n_jobs: int | None,
    verbose: int,
) -> Selection:
    """Fit the pool that reveals most about the test cells of these folds.

    Parameters
    ----------
    views : list of (name, transformer)
        If none reveals more than luck could, the first is used.
    alpha : float or None
        The penalty of every view, or None to choose one for each.
    cells : Cells
    folds : Folds or None
        Without folds nothing can be chosen, and the first view is fitted to all the cells.
    seed : int
        Draws the part of a large study on which the views are chosen.
    n_jobs, verbose
        As in ``ResponseClassifier``.
    """
    study = _ViewComparison(cells, folds, n_jobs, verbose)
    sources = list_sources(views, cells)
    if folds is None:
        others = study.screen(sources[:1], USUAL_ALPHA if alpha is None else alpha)
        pool = Pool([study.finish(others[0])], cells.counts / len(cells.codes))
        return Selection(pool, others, np.full(1, np.nan), others, False)
    pilot = study.thinned(seed)
    candidates = pilot.screen(sources, alpha)
    chosen, others = pilot.choose(candidates, tunes=alpha is None)
    is_informative = bool(chosen)
    chosen = chosen or [candidates[0].fit_folds(USUAL_ALPHA if alpha is None else alpha)]
    if pilot is not study:
        steps = import_extra("tqdm.auto").tqdm(chosen, desc="All cells") if verbose else chosen
        chosen = [_fit(study.screen([own.source], own.alpha)[0]) for own in steps]
    weighting, gains = study.weigh([]), []
    for candidate in chosen:
        before, weighting = weighting, study.add(weighting, candidate)
        gains.append(weighting.information - before.information)
    intercepts, weights = np.split(weighting.parameters, [len(cells.classes)])
    members = [study.finish(candidate) for candidate in chosen]
    frequencies = cells.counts / len(cells.codes)
    pool = Pool(members, frequencies, np.maximum(weights, _LEAST_WEIGHT), intercepts)
    return Selection(pool, chosen, np.maximum(gains, 0), others, is_informative)


def _fit(candidate: Candidate) -> Candidate:
    return candidate if candidate.alpha is None else candidate.fit_folds(candidate.alpha)


def _balanced_size(counts: Floats | Integers) -> float:
    """The cells of a balanced study that is as precise as one with these cells an input."""
    return float(len(counts) ** 2 / np.sum(1 / counts))


@dataclass(frozen=True)
class _ViewComparison:
    """The cells and folds on which views are compared."""

    cells: Cells
    folds: Any
    n_jobs: int | None
    verbose: int

    def screen(self, sources: Sequence[Source], alpha: float | None) -> list[Candidate]:
        """The first scores of the sources that have something to offer."""
        tasks = [
            (source, self._adjusted if source.is_adjusted else self.cells, self.folds, alpha)
            for source in sources
        ]
        n_cells, n_columns = self.cells.X.shape
        candidates = run_tasks(
            screen_source,
            tasks,
            task_size=100.0 * n_cells * (n_columns + 3 * len(self.cells.classes)),
            n_jobs=self.n_jobs,
            verbose=self.verbose if len(tasks) > 1 else 0,
            description="Views",
        )
        if not any(candidates):
            raise ValueError(
                "None of the views gives any feature for these responses. A view of tracks needs "
                "a series of at least 8 frames. Add a view such as ColumnBasis()."
            )
        return [candidate for candidate in candidates if candidate is not None]

    def choose(
        self, candidates: list[Candidate], *, tunes: bool
    ) -> tuple[list[Candidate], list[Candidate]]:
        """The candidates to pool, fitted; and all of them, from the best alone to the worst."""
        best, waiting = self.weigh([]), list(candidates)
        expected = self._information_alone(candidates)
        ranking = [candidates[k] for k in np.argsort(-expected, kind="stable")]
        # The screen cannot rank views this close, so of those the earliest in the list goes first.
        is_close = expected >= (1 - _SCREEN_ERROR) * expected.max()
        expected[is_close] = expected.max()
        for _ in count_progress(len(candidates), self.verbose, "Pooling"):
            if expected.max() < _SCREEN_SHARE * self._least_gain:
                break
            # A view is tested before it is tuned, or every penalty would be another lucky chance.
            trial = self.add(best, _fit(waiting.pop(expected.argmax())))
            if self._is_better(trial, best):
                is_major = expected.max() > _SHARE_TO_TUNE * best.information
                best = self._tune_newest(trial) if tunes and is_major else trial
            if not waiting:
                break
            expected = self._expected_gains(best, waiting)
        for candidate in best.candidates[:-1]:  # Later views may have made an earlier one idle.
            trial = self.weigh([each for each in best.candidates if each is not candidate])
            if not self._is_better(best, trial):
                best = trial
        return best.candidates, ranking

    def weigh(self, candidates: list[Candidate], start: Floats | None = None) -> _PoolWeights:
        if not candidates:
            return _PoolWeights([], np.log(self._uniform), 0.0)
        if start is None:
            start = np.r_[np.log(self._uniform), np.full(len(candidates), 1 / len(candidates))]
        maximum = maximise_bound(self._bound(candidates), start[None], tol=_TOLERANCE)
        return _PoolWeights(candidates, maximum.parameters[0], maximum.values[0])

    def add(self, weighting: _PoolWeights, candidate: Candidate) -> _PoolWeights:
        start = np.append(weighting.parameters, 0 if weighting.candidates else 1)
        return self.weigh([*weighting.candidates, candidate], start)

    def finish(self, candidate: Candidate) -> Member:
        cells, is_adjusted = self.cells, candidate.source.is_adjusted
        adjustment = (
            Adjustment.fit(cells.X, cells.codes, cells.n_responses) if is_adjusted else None
        )
        return candidate.finish(adjustment)

    def thinned(self, seed: int) -> "_ViewComparison":
        """A random part of a large study, in the same folds, with the rare classes kept whole."""
        codes, m = self.cells.codes, len(self.cells.classes)
        if len(codes) <= _LEAST_THINNING * _MAX_SELECTION_CELLS:
            return self
        chances = _MAX_SELECTION_CELLS / m / self.cells.counts
        kept = np.random.default_rng(seed).random(len(codes)) < chances[codes]
        position = np.cumsum(kept) - 1
        tests = [position[test[kept[test]]] for test in self.folds.tests]
        splits = zip(self.folds.training[:, kept], tests, strict=True)
        folds = Folds.from_splits(splits, codes[kept])
        for rows in (folds.tested, *folds.training):
            if not np.bincount(folds.codes[rows], minlength=m).all():
                return self
        return replace(self, cells=self.cells.take(np.flatnonzero(kept)), folds=folds)

    def _tune_newest(self, pool: _PoolWeights) -> _PoolWeights:
        """The pool with the best penalty for its last view, unless a few groups alone favour it."""
        *earlier, newest = pool.candidates
        tuned = self._tune_penalty(newest)
        if tuned is newest:
            return pool
        trial = self.weigh([*earlier, tuned], pool.parameters)
        return trial if self._holds_across_groups(trial, pool) else pool

    def _tune_penalty(self, start: Candidate) -> Candidate:
        """Weaken the penalty, or else strengthen it, for as long as the view then reveals more."""
        if start.alpha is None:
            return start
        best, most = start, self.weigh([start]).information
        for factor in (1 / ALPHA_STEP, ALPHA_STEP):
            while best.alpha and _LEAST_ALPHA / 2 < best.alpha * factor < 2 * _MOST_ALPHA:
                trial = best.fit_folds(best.alpha * factor)
                gain = self.weigh([trial]).information - most
                if gain > 0:
                    best, most = trial, most + gain
                if gain < self._least_gain / 2:
                    break
            if best is not start:
                break
        return best

    def _information_alone(self, candidates: list[Candidate]) -> Floats:
        bound = Bound(self._stack(candidates)[:, None], self._tested.weights, self._uniform)
        start = np.tile(np.append(np.log(self._uniform), 1), (len(candidates), 1))
        return maximise_bound(bound, start, tol=self._least_gain / 10).values

    def _expected_gains(self, pool: _PoolWeights, others: list[Candidate]) -> Floats:
        """What each of the others would add to the pool, by one Newton step: Rao's score test."""
        n_fitted = len(pool.parameters)
        parameters = np.append(pool.parameters, np.zeros(len(others)))
        expansion = self._bound(pool.candidates + others).expand(parameters[None])
        curvature, slopes = expansion.curvatures[0], expansion.gradients[0, n_fitted:]
        cross = curvature[:n_fitted, n_fitted:]
        absorbed = np.linalg.lstsq(curvature[:n_fitted, :n_fitted], cross, rcond=1e-5)[0]
        own = curvature.diagonal()[n_fitted:]
        remaining = (
            np.maximum(own - np.sum(cross * absorbed, axis=0), _LEAST_NEW_VARIANCE * own) + 1e-12
        )
        return np.asarray(np.maximum(slopes, 0) ** 2 / (2 * remaining))

    def _is_better(self, larger: _PoolWeights, smaller: _PoolWeights) -> bool:
        gain = larger.information - smaller.information
        return gain >= self._least_gain and self._holds_across_groups(larger, smaller)

    def _holds_across_groups(self, larger: _PoolWeights, smaller: _PoolWeights) -> bool:
        """Whether a gain is more than luck, given how alike the cells of each group are."""
        gain = larger.information - smaller.information
        if self.cells.groups is None:
            return gain > 0
        differences = self._log_posteriors(larger) - self._log_posteriors(smaller)
        counts = replace(self._tested, scores=differences).effective_counts()
        return gain * _balanced_size(counts) > _MIN_TOTAL_GAIN_WITH_GROUPS

    def _log_posteriors(self, weighting: _PoolWeights) -> Floats:
        intercepts, weights = np.split(weighting.parameters, [len(self._uniform)])
        logits = np.tile(intercepts[:, None], len(self.folds.tested))
        for weight, candidate in zip(weights, weighting.candidates, strict=True):
            logits += weight * candidate.scores
        return log_normalise(logits)

    def _bound(self, candidates: list[Candidate]) -> Bound:
        return Bound(self._stack(candidates)[None], self._tested.weights, self._uniform)

    def _stack(self, candidates: list[Candidate]) -> Floats:
        scores = [candidate.scores for candidate in candidates]
        return np.array(scores, dtype=fast_precision(scores[0].size))

    @cached_property
    def _uniform(self) -> Floats:
        return np.full(len(self.cells.classes), 1 / len(self.cells.classes))

    @cached_property
    def _tested(self) -> ScoredCells:
        """The weights and units of the tested cells. Its scores are only a placeholder."""
        codes = self.cells.codes[self.folds.tested]
        scores = np.broadcast_to(0.0, (len(self._uniform), len(codes)))
        return ScoredCells.weigh(scores, codes, units=self.folds.units(self.cells.groups))

    @cached_property
    def _least_gain(self) -> float:
        """The nats a cell that a view must add to the pool."""
        n_cells = _balanced_size(np.bincount(self.cells.codes[np.unique(self.folds.tested)]))
        return float(max(_MIN_TOTAL_GAIN / n_cells, _MIN_GAIN_IN_ERRORS / np.sqrt(n_cells)))

    @cached_property
    def _adjusted(self) -> Cells:
        return adjust_out_of_fold(self.cells, self.folds)
