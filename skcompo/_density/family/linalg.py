"""Dense linear algebra straight from LAPACK, whose wrappers would dominate on small matrices."""

import numpy as np
from scipy.linalg import lapack

from skcompo._utils.typing import Floats, Integers


def canonical_order(*keys: Floats) -> Integers:
    """Sort by each key in turn, rounded so that noise in the last digits cannot break a tie."""
    fractions, exponents = np.frexp(np.array(keys[::-1]))
    return np.lexsort(np.ldexp(fractions.round(7), exponents))


def cholesky(matrix: Floats) -> Floats | None:
    """The lower factor, or None if the matrix is not positive definite."""
    factor, failed = lapack.dpotrf(matrix.T, lower=True, clean=True)
    return None if failed or not np.isfinite(factor[-1, -1]) else factor


def solve_factored(factor: Floats, right: Floats) -> Floats:
    return lapack.dpotrs(factor, right, lower=True)[0]


def invert_triangle(factor: Floats) -> Floats:
    return lapack.dtrtri(factor, lower=True)[0]


def invert_factored(factor: Floats) -> Floats:
    """The inverse of the matrix that has this Cholesky factor."""
    lower = lapack.dpotri(factor, lower=True)[0].T
    inverse = lower + lower.T
    np.fill_diagonal(inverse, lower.diagonal())
    return inverse


def invert_positive(matrix: Floats) -> tuple[Floats, float]:
    """The inverse of a positive definite matrix, and the log determinant of the matrix."""
    factor = cholesky(matrix)
    if factor is None:
        raise np.linalg.LinAlgError("The matrix is not positive definite.")
    return invert_factored(factor), log_determinant(factor)


def log_determinant(factor: Floats) -> float:
    return 2 * float(np.log(factor.diagonal()).sum())


def add_to_diagonal(matrix: Floats, values: Floats | float) -> Floats:
    """A copy of the matrix, with these values added to its diagonal."""
    result = matrix.copy()
    result.flat[:: len(result) + 1] += values
    return result


def submatrix(matrix: Floats, parts: Integers) -> Floats:
    """These rows and columns, in ascending order. All of them give the matrix itself."""
    return matrix if len(parts) == len(matrix) else matrix[parts].take(parts, axis=1)


def extrapolate(points: Floats, residuals: Floats, caution: float = 1e-12) -> Floats:
    """Anderson acceleration: the affine combination of ``points`` with the smallest residual.

    Both arrays have a row for each iterate. ``caution`` is a ridge on the combination's weights,
    relative to the residuals' sum of squares.
    """
    gram = residuals @ residuals.T
    gram = gram / (np.trace(gram) + 1e-300) + caution * np.eye(len(gram))
    blend = np.linalg.solve(gram, np.ones(len(gram)))
    return blend @ points / blend.sum()
