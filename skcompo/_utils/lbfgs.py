"""Preconditioned L-BFGS on many independent convex problems at once, one to a row."""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from skcompo._utils.typing import Booleans, Floats, Integers

_MEMORY = 12


class Minimum(NamedTuple):
    points: Floats
    n_iter: int
    converged: Booleans


def minimize_rows(
    evaluate: Callable[[Floats, Integers], tuple[Floats, Floats]],
    accept: Callable[[Integers, Booleans], None],
    precondition: Callable[[Floats, Integers], Floats],
    start: Floats,
    tol: float,
    max_iter: int,
) -> Minimum:
    """Minimise until each problem's Newton decrement, a distance in SDs, is below ``tol``.

    ``evaluate(points, rows)`` gives the losses and gradients of the unfinished ``rows``.
    ``accept(rows, moved)`` then says which of those points were kept, so that
    ``precondition(vectors, rows)``, an approximate inverse Hessian, can follow them.
    """
    solution, rows = start.copy(), np.arange(len(start))
    converged, lengths = np.zeros(len(start), dtype=bool), np.ones(len(start))
    points = start
    losses, gradients = evaluate(points, rows)
    accept(rows, np.ones(len(rows), dtype=bool))
    history: deque[tuple[Floats, Floats, Floats]] = deque(maxlen=_MEMORY)
    for n_iter in range(1, max_iter + 1):  # noqa: B007
        steps = -_inverse_hessian_times(gradients, history, precondition, rows)
        slopes = np.vecdot(steps, gradients)
        done = np.abs(slopes) <= tol**2
        if done.any():
            solution[rows[done]], converged[rows[done]] = points[done] + steps[done], True
            rest = ~done
            rows, points, losses, gradients = (
                rows[rest],
                points[rest],
                losses[rest],
                gradients[rest],
            )
            steps, slopes, lengths = steps[rest], slopes[rest], lengths[rest]
            if not len(rows):
                break
            history = deque(((s[rest], y[rest], r[rest]) for s, y, r in history), _MEMORY)
        steps *= lengths[:, None]
        slopes *= lengths
        new_losses, new_gradients = evaluate(points + steps, rows)
        new_slopes, gains = np.vecdot(steps, new_gradients), losses - new_losses
        # Near the minimum the gain drowns in rounding, but the slope still shows progress.
        level = gains >= -1e-6
        moved = (gains >= -1e-4 * slopes) | (level & (new_slopes <= -0.8 * slopes))
        accept(rows, moved)
        changes = np.where(moved[:, None], new_gradients - gradients, 0)
        curvatures = np.vecdot(steps, changes)
        weights = np.divide(1, curvatures, out=np.zeros(len(rows)), where=curvatures > 0)
        history.append((steps, changes, weights[:, None]))
        points = points + steps * moved[:, None]
        gradients, losses = gradients + changes, np.where(moved, new_losses, losses)
        overshoot = np.fmax(new_slopes - slopes, -slopes)
        shrink = np.clip(-slopes / np.where(overshoot > 0, overshoot, 1), 0.05, 0.5)
        lengths = np.where(moved, np.minimum(4 * lengths, 1), lengths * shrink)
    solution[rows] = points
    return Minimum(solution, n_iter, converged)


def _inverse_hessian_times(
    gradients: Floats,
    history: deque[tuple[Floats, Floats, Floats]],
    precondition: Callable[[Floats, Integers], Floats],
    rows: Integers,
) -> Floats:
    vectors, coefficients = gradients.copy(), []
    for step, change, weight in reversed(history):
        coefficients.append(weight * np.vecdot(step, vectors)[:, None])
        vectors -= coefficients[-1] * change
    vectors = precondition(vectors, rows)
    for (step, change, weight), coefficient in zip(history, reversed(coefficients), strict=True):
        vectors += (coefficient - weight * np.vecdot(change, vectors)[:, None]) * step
    return vectors
