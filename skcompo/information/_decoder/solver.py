"""What the two logistic regressions share: running L-BFGS, in single precision where that is safe.

References
----------
Liu and Nocedal (1989). On the limited memory BFGS method for large scale optimization.
Mathematical Programming 45, 503-528.
"""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from skcompo._utils.lbfgs import Minimum, minimize_rows
from skcompo._utils.typing import Booleans, Floats, Integers
from skcompo.information._chunks import fast_precision

# Stands in for a penalty of 0. On whitened features it only keeps separable classes finite.
NO_PENALTY = 1e-6
# The tolerance, in nats per cell, of a fit whose result is reported without cross-validation.
EXACT_TOLERANCE = 1e-10
# Log odds are clipped at this size. Smaller probabilities lead to slow, subnormal numbers.
MAX_LOG_ODDS = 30.0
# Added to a Hessian's diagonal, as a share of it, so that rounding leaves it positive definite.
JITTER = 1e-5
# A fit that takes this many steps has nearly separable classes, and a Hessian that keeps changing.
STEPS_OF_A_HARD_FIT = 28

_MAX_STEPS = 1000
# The Hessian is computed at these steps and, from ``STEPS_OF_A_HARD_FIT`` on, at this interval.
_STEPS_THAT_RENEW, _STEPS_BETWEEN_RENEWALS = (0, 4, 12), 4
# The smallest tolerance in single precision, in nats per cell. The solver takes one more step after
# reaching it, which makes the result accurate to six digits.
_SINGLE_PRECISION_TOLERANCE = 1e-8
# The fit goes on in double precision after this many steps, or if a coefficient is this large,
# which would cause cancellation in the log odds.
_MAX_SINGLE_PRECISION_STEPS, _MAX_SINGLE_PRECISION_COEFFICIENT = 60, 1e3


class Loss(Protocol):
    """The mean loss a cell of several problems, in the form that ``minimize_rows`` asks for."""

    def evaluate(self, points: Floats, rows: Integers) -> tuple[Floats, Floats]: ...

    def update_preconditioner(self, rows: Integers, moved: Booleans) -> None: ...

    def precondition(self, vectors: Floats, rows: Integers) -> Floats: ...


def minimise(
    make_loss: Callable[[Any], Loss], start: Floats, n_entries: int, tol: float
) -> Minimum:
    """Minimise each problem until it expects to gain fewer than ``tol`` nats a cell.

    Parameters
    ----------
    make_loss : callable
        Given a floating-point type, it returns the loss with its cells in that precision.
    start : ndarray of shape (n_problems, n_coefficients)
    n_entries : int
        The number of array entries that one step reads. If it is large, single precision is tried.
    tol : float

    Returns
    -------
    Minimum
        Its ``points`` have the shape of ``start``, and ``converged`` has a flag for each problem.
    """

    def run(dtype: Any, points: Floats, tol: float, max_steps: int) -> Minimum:
        loss = make_loss(dtype)
        steps = loss.evaluate, loss.update_preconditioner, loss.precondition
        # The expected gain is half the square of the Newton decrement, which this tolerance bounds.
        return minimize_rows(*steps, points, np.sqrt(2 * tol), max_steps)

    if fast_precision(n_entries) is np.float32:
        rough_tol = max(tol, _SINGLE_PRECISION_TOLERANCE)
        rough = run(np.float32, start, rough_tol, _MAX_SINGLE_PRECISION_STEPS)
        if rough.converged.all() and np.abs(rough.points).max() < _MAX_SINGLE_PRECISION_COEFFICIENT:
            return rough
        start = rough.points
    return run(np.float64, start, tol, _MAX_STEPS)


def is_time_to_renew(n_steps: int) -> bool:
    """Whether to compute the Hessian before this step."""
    if n_steps >= STEPS_OF_A_HARD_FIT:
        return (n_steps - STEPS_OF_A_HARD_FIT) % _STEPS_BETWEEN_RENEWALS == 0
    return n_steps in _STEPS_THAT_RENEW
