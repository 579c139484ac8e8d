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
# The chosen views must then be refitted to all cells, so the part is drawn only if the study is
# over this many times its size.
_LEAST_THINNING = 1.5
# A view must add this many nats, summed over the cells. That is a likelihood-ratio statistic of 8
# for one positive weight, which pure noise reaches about once in 400 tries.
_MIN_TOTAL_GAIN = 4.0
# Its gain per cell must also reach this number over sqrt(n_cells). That is about a seventh of the
# estimate's standard error, and less is not worth the time of a fit.
_MIN_GAIN_IN_ERRORS = 0.15
# With groups, the gain per cell times the effective sample size must exceed this. The threshold is
# higher because that size is itself estimated, and is too large if wells happen to be alike.
_MIN_TOTAL_GAIN_WITH_GROUPS = 6.0
# Discriminant analysis (the screen) understates some views. So a view is fitted if its expected
# gain reaches this share of the required one.
_SCREEN_SHARE = 0.5
# The screen may misjudge the information in a view by this share of it.
_SCREEN_ERROR = 0.05
# A view's penalty is tuned only if its expected gain exceeds this share of the pool's information.
_SHARE_TO_TUNE = 0.03
# The range of the penalty.
_LEAST_ALPHA, _MOST_ALPHA = USUAL_ALPHA * ALPHA_STEP**-5, USUAL_ALPHA * ALPHA_STEP**4
# The floor of a member's weight. It hardly changes the probabilities, but unlike a weight of 0 it
# does not erase the view's scores from them.
_LEAST_WEIGHT = 1e-4
# In the score test, the variance of a view's scores given the pool's is at least this share of
# their whole variance. Less would be rounding error, and would inflate the expected gain.
_LEAST_NEW_VARIANCE = 1e-4
# The tolerance to which the pool's weights maximise the bound J, in nats.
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
    ranking : list of Candidate
        All the candidates, from the best by itself to the worst.
    is_informative : bool
        Whether any view's gain was larger than chance would give.
    """

    pool: Pool
    chosen: list[Candidate]
    gains: Floats
    ranking: list[Candidate]
    is_informative: bool


class _PoolWeights(NamedTuple):
    """The optimal pooling of some candidates.

    ``parameters`` holds an intercept for each class, and then a weight for each candidate.
    ``information`` is the bound J that they reach, in nats, for equally likely classes.
    """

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
        If none gains more than chance would give, the first that has any features is used.
    alpha : float or None
        The penalty of every view, or None to choose one for each.
    cells : Cells
    folds : Folds or None
        Without folds nothing can be chosen, and that first view is fitted to all the cells.
    seed : int
        Draws the part of a large study on which the views are chosen.
    n_jobs, verbose
        As in ``ResponseClassifier``.
    """
    study = _ViewComparison(cells, folds, n_jobs, verbose)
    sources = list_sources(views, cells)
    if folds is None:
        alpha = USUAL_ALPHA if alpha is None else alpha
        screened = (screen_source(*study.task(source, alpha)) for source in sources)
        chosen = _with_features([next(filter(None, screened), None)])
        pool = Pool([study.finish(chosen[0])], cells.counts / len(cells.codes))
        return Selection(pool, chosen, np.full(1, np.nan), chosen, False)
    pilot = study.thinned(seed)
    candidates = pilot.screen(sources, alpha)
    chosen, ranking = pilot.choose(candidates, tunes=alpha is None)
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
    return Selection(pool, chosen, np.maximum(gains, 0), ranking, is_informative)


def _with_features(candidates: Sequence[Candidate | None]) -> list[Candidate]:
    if not any(candidates):
        raise ValueError(
            "None of the views gives any feature for these responses. A view of tracks needs "
            "a series of at least 8 frames. Add a view such as ColumnBasis()."
        )
    return [candidate for candidate in candidates if candidate is not None]


def _fit(candidate: Candidate) -> Candidate:
    return candidate if candidate.alpha is None else candidate.fit_folds(candidate.alpha)


def _balanced_size(counts: Floats | Integers) -> float:
    """The size of a balanced study that is as precise as one with these counts per input.

    It is the number of inputs times the harmonic mean of the counts.
    """
    return float(len(counts) ** 2 / np.sum(1 / counts))


@dataclass(frozen=True)
class _ViewComparison:
    """The cells and folds on which views are compared."""

    cells: Cells
    folds: Any
    n_jobs: int | None
    verbose: int

    def screen(self, sources: Sequence[Source], alpha: float | None) -> list[Candidate]:
        """A candidate, with cheap first scores, for each source that gives any features."""
        tasks = [self.task(source, alpha) for source in sources]
        n_cells, n_columns = self.cells.X.shape
        candidates = run_tasks(
            screen_source,
            tasks,
            task_size=100.0 * n_cells * (n_columns + 3 * len(self.cells.classes)),
            n_jobs=self.n_jobs,
            verbose=self.verbose if len(tasks) > 1 else 0,
            description="Views",
        )
        return _with_features(candidates)

    def task(self, source: Source, alpha: float | None) -> tuple[Any, ...]:
        """The arguments of ``screen_source``."""
        return source, self._adjusted if source.is_adjusted else self.cells, self.folds, alpha

    def choose(
        self, candidates: list[Candidate], *, tunes: bool
    ) -> tuple[list[Candidate], list[Candidate]]:
        """Forward selection, and then one backward pass. ``tunes`` allows tuning the penalties.

        Returns the chosen candidates, fitted, and all the candidates ranked by their information
        alone, best first.
        """
        best, waiting = self.weigh([]), list(candidates)
        expected = self._information_alone(candidates)
        ranking = [candidates[k] for k in np.argsort(-expected, kind="stable")]
        # The screen cannot rank views this close, so of those the earliest in the list goes first.
        is_close = expected >= (1 - _SCREEN_ERROR) * expected.max()
        expected[is_close] = expected.max()
        for _ in count_progress(len(candidates), self.verbose, "Pooling"):
            if expected.max() < _SCREEN_SHARE * self._least_gain:
                break
            # Test a view before tuning it, or each penalty tried would be one more comparison.
            trial = self.add(best, _fit(waiting.pop(expected.argmax())))
            if self._is_better(trial, best):
                is_major = expected.max() > _SHARE_TO_TUNE * best.information
                best = self._tune_newest(trial) if tunes and is_major else trial
            if not waiting:
                break
            expected = self._expected_gains(best, waiting)
        for candidate in best.candidates[:-1]:  # Later views may have made one redundant.
            trial = self.weigh([each for each in best.candidates if each is not candidate])
            if not self._is_better(best, trial):
                best = trial
        return best.candidates, ranking

    def weigh(self, candidates: list[Candidate], start: Floats | None = None) -> _PoolWeights:
        """Find the intercepts and weights that maximise J for a pool of these candidates."""
        if not candidates:
            return _PoolWeights([], np.log(self._uniform), 0.0)
        if start is None:
            start = np.r_[np.log(self._uniform), np.full(len(candidates), 1 / len(candidates))]
        maximum = maximise_bound(self._bound(candidates), start[None], tol=_TOLERANCE)
        return _PoolWeights(candidates, maximum.parameters[0], maximum.values[0])

    def add(self, weighting: _PoolWeights, candidate: Candidate) -> _PoolWeights:
        """The pool with one more candidate, and all its weights optimised again."""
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
        """Tune the last view's penalty, unless the gain fails ``_holds_across_groups``."""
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
        """J in nats for each candidate as a pool by itself, of shape (n_candidates,)."""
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
        # The Schur complement: each new weight's curvature once the pool's parameters are refitted.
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
        """Whether a gain is more than chance, at the effective sample size of grouped cells.

        Without groups, any positive gain passes.
        """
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
        """The gain, in nats per cell, that a view needs to join the pool."""
        n_cells = _balanced_size(np.bincount(self.cells.codes[np.unique(self.folds.tested)]))
        return float(max(_MIN_TOTAL_GAIN / n_cells, _MIN_GAIN_IN_ERRORS / np.sqrt(n_cells)))

    @cached_property
    def _adjusted(self) -> Cells:
        return adjust_out_of_fold(self.cells, self.folds)
