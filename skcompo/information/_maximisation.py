"""Maximising the bound J over the intercepts and weights that turn scores into posteriors.

A cell's posterior is ``softmax(intercepts + sum of weight * scores)``, where the sum runs over one
or more sets of scores. With one set this is temperature scaling, and with several it is a
logarithmic opinion pool. Several such problems are solved side by side, because on a small study
the time goes into calling NumPy and not into arithmetic.

References
----------
Genest and Zidek (1986). Combining probability distributions. Statistical Science 1, 114-135.
Guo, Pleiss, Sun and Weinberger (2017). On calibration of modern neural networks. ICML.
"""

from typing import NamedTuple

import numpy as np

from skcompo._utils.typing import Booleans, Floats
from skcompo.information._chunks import sum_chunks

# Without a limit, the weight of scores that separate the inputs would grow for ever.
MAX_WEIGHT = 100.0
# J is far from quadratic in the intercept of a rare input, so a step may change it only this much.
_MAX_INTERCEPT_STEP = 3.0
# The Levenberg-Marquardt damping at first, its change after each step, and its range.
_FIRST_DAMPING, _DAMPING_FACTOR = 0.05, 5.0
_LEAST_DAMPING, _MOST_DAMPING = 1e-6, 1e8


class Maximum(NamedTuple):
    """The solutions of ``maximise_bound``, with a row for each problem."""

    values: Floats  # J in nats.
    distributions: Floats  # Of the inputs.
    parameters: Floats  # The intercepts, followed by the weights.
    n_iter: int
    converged: Booleans


class TaylorExpansion(NamedTuple):
    """J to second order about some parameters, with a row for each problem."""

    values: Floats
    distributions: Floats
    gradients: Floats
    curvatures: Floats  # Minus the Hessian.
    input_means: Floats  # Each input's mean log posterior.
    input_gradients: Floats  # Their gradients, of shape (n_problems, n_inputs, n_parameters).


class Bound:
    """J as a function of the intercepts and weights, for one or more problems.

    Parameters
    ----------
    scores : ndarray of shape (n_problems or 1, n_sets, n_inputs, n_cells)
        Log likelihood ratios. The arithmetic on cells is done in their precision.
    cell_weights : ndarray of shape (n_inputs, n_cells)
        How much each cell counts in the mean of each input.
    distribution : ndarray of shape (n_inputs,) or None
        The probabilities of the inputs. None means those that maximise J.
    used : ndarray of shape (n_problems, n_cells), optional
        A further factor for each cell, with which a problem can leave cells out.
    """

    def __init__(
        self,
        scores: Floats,
        cell_weights: Floats,
        distribution: Floats | None,
        used: Floats | None = None,
    ) -> None:
        used = np.ones((1, scores.shape[-1])) if used is None else used
        self.scores, self.distribution = scores, distribution
        self.cell_weights = cell_weights.astype(scores.dtype, copy=False)
        self.used = used.astype(scores.dtype, copy=False)
        self.totals = used @ cell_weights.T
        (sums,) = sum_chunks(self._sum_own_scores, scores.shape[-1], scores[..., 0].size)
        # Each input's mean score of itself, of shape (n_problems or 1, n_inputs, n_sets).
        self.own_means = sums.mT / self.totals[..., None]

    def expand(self, parameters: Floats, forecast: Floats | None = None) -> TaylorExpansion:
        """Evaluate J and its derivatives at ``parameters`` (n_problems, n_inputs + n_sets).

        The curvature needs the best distribution, which is known only after a pass over the
        cells. To save a second pass, it uses that of a ``forecast`` of the ``input_means``.
        """
        _, n_sets, m, n_cells = self.scores.shape
        intercepts, weights, inputs = parameters[:, :m], parameters[:, m:], np.arange(m)
        if self.distribution is None:
            p = _softmax(intercepts if forecast is None else forecast)
        else:
            p = np.tile(self.distribution, (len(parameters), 1))
        arguments = [each.astype(self.scores.dtype) for each in (parameters, p / self.totals)]
        means, outer, cross, squares = sum_chunks(
            lambda chunk: self._sum_moments(chunk, *arguments),
            n_cells,
            len(parameters) * m * (1 + n_sets),
        )
        means /= self.totals[..., None]
        input_means = intercepts + np.vecdot(self.own_means, weights[:, None]) - means[..., -1]
        # Along its last axis ``means`` holds the posteriors, the expected scores and the log
        # normaliser, each averaged over an input's cells.
        input_gradients = -means[..., :-1]
        input_gradients[:, inputs, inputs] += 1
        input_gradients[..., m:] += self.own_means

        # The curvature is the mean posterior covariance of the input's indicators and its scores.
        curvatures = -outer
        curvatures[:, inputs, inputs] += outer[:, :m, :m].sum(axis=2)
        curvatures[:, m:, :m] += cross
        curvatures[:, :m, m:] += cross.mT
        curvatures[:, m:, m:] += squares
        if self.distribution is None:
            p = _softmax(input_means)
        gradients = (p[:, None] @ input_gradients)[:, 0]
        if self.distribution is None:  # The best distribution moves with the parameters.
            centred = input_gradients - gradients[:, None]
            curvatures -= (centred * p[..., None]).mT @ centred
        values = np.vecdot(p, input_means - np.log(p + 1e-300))
        return TaylorExpansion(values, p, gradients, curvatures, input_means, input_gradients)

    def _sum_own_scores(self, chunk: slice) -> list[Floats]:
        weighted = self.scores[..., chunk] * self.cell_weights[:, chunk]
        return [(weighted @ self.used[:, None, chunk, None])[..., 0]]

    def _sum_moments(self, chunk: slice, parameters: Floats, input_factors: Floats) -> list[Floats]:
        """Sums over a chunk of cells: of first moments by input, and of three second moments."""
        scores, used = self.scores[..., chunk], self.used[:, chunk]
        cell_weights = self.cell_weights[:, chunk]
        n_problems, (_, n_sets, m, n_cells) = len(parameters), scores.shape
        # For each cell: its posteriors, its expected scores, and the log of its normaliser.
        table = np.empty((n_problems, m + n_sets + 1, n_cells), dtype=scores.dtype)
        posteriors, weights = table[:, :m], parameters[:, m:, None, None]
        np.multiply(scores[:, 0], weights[:, 0], out=posteriors)
        for k in range(1, n_sets):
            posteriors += scores[:, k] * weights[:, k]
        posteriors += parameters[:, :m, None]
        top = posteriors.max(axis=1)
        posteriors -= top[:, None]
        np.exp(posteriors, out=posteriors)
        total = posteriors.sum(axis=1)
        posteriors /= total[:, None]
        table[:, -1] = top + np.log(total)
        products = scores * posteriors[:, None]
        products.sum(axis=2, out=table[:, m:-1])

        masses = (input_factors @ cell_weights) * used
        products *= masses[:, None, None]
        flat_scores = scores.reshape(len(scores), n_sets, -1)
        return [
            cell_weights @ (table * used[:, None]).mT,
            (table[:, :-1] * masses[:, None]) @ table[:, :-1].mT,
            products.sum(axis=3),
            products.reshape(n_problems, n_sets, -1) @ flat_scores.mT,
        ]


def maximise_bound(
    bound: Bound, start: Floats, *, tol: float, max_iter: int = 1000, max_weight: float = MAX_WEIGHT
) -> Maximum:
    """Maximise J by damped Newton steps, keeping each weight between 0 and ``max_weight``.

    Parameters
    ----------
    bound : Bound
    start : ndarray of shape (n_problems, n_inputs + n_sets)
        The first intercepts and weights.
    tol : float
        A problem is solved once its next step is expected to gain fewer nats than this.
    max_iter : int
        The most steps.
    max_weight : float

    References
    ----------
    Marquardt (1963). An algorithm for least-squares estimation of nonlinear parameters. Journal of
    the Society for Industrial and Applied Mathematics 11, 431-441.
    """
    m = len(bound.cell_weights)
    parameters, here = start.copy(), bound.expand(start)
    damping = np.full(len(start), _FIRST_DAMPING)
    is_open = np.ones(len(start), dtype=bool)
    for n_iter in range(1, max_iter + 1):  # noqa: B007
        steps = _damped_steps(here, parameters[:, m:], damping, max_weight)
        # Heavy damping makes any step small, which must not pass for convergence.
        expected_gains = np.vecdot(steps, here.gradients) * (1 + damping)
        is_open &= (expected_gains >= tol) & (damping < _MOST_DAMPING)
        if not is_open.any():
            break
        steps[:, :m] = steps[:, :m].clip(-_MAX_INTERCEPT_STEP, _MAX_INTERCEPT_STEP)
        trial = parameters + steps
        trial[:, m:] = trial[:, m:].clip(0, max_weight)
        change = np.vecdot(here.input_gradients, (trial - parameters)[:, None])
        there = bound.expand(trial, here.input_means + change)
        moves = is_open & (there.values > here.values)
        if moves.all():
            parameters, here = trial, there
        else:
            for old, new in zip((parameters, *here), (trial, *there), strict=True):
                old[moves] = new[moves]
        damping *= np.where(moves, 1 / _DAMPING_FACTOR, _DAMPING_FACTOR**2)
        damping = damping.clip(_LEAST_DAMPING, _MOST_DAMPING)
    return Maximum(here.values, here.distributions, parameters, n_iter, ~is_open)


def _damped_steps(
    here: TaylorExpansion, weights: Floats, damping: Floats, max_weight: float
) -> Floats:
    """Newton steps that go uphill even where J is not concave, and leave blocked weights alone."""
    m = here.distributions.shape[1]
    inputs, curvatures = np.arange(m), here.curvatures.copy()
    # The intercept of a useless input belongs at minus infinity, and plain Newton steps would lower
    # it by only 1 at a time. This doubles those steps, and vanishes with the gradient.
    curvatures[:, inputs, inputs] += np.minimum(here.gradients[:, :m], 0) / 2
    sizes = np.abs(curvatures.diagonal(axis1=1, axis2=2))
    sizes[:, :m] = here.distributions
    scale = 1 / np.sqrt(sizes + 1e-12)
    scale[:, m:] *= weights != np.where(here.gradients[:, m:] > 0, max_weight, 0)
    values, vectors = np.linalg.eigh(curvatures * scale[:, None] * scale[..., None])
    damped = np.abs(values) + damping[:, None]
    along = (here.gradients * scale)[:, None] @ vectors / damped[:, None]
    return np.asarray(scale * np.vecdot(vectors, along))


def _softmax(logits: Floats) -> Floats:
    shares = np.exp(logits - logits.max(axis=1, keepdims=True))
    return np.asarray(shares / shares.sum(axis=1, keepdims=True))
