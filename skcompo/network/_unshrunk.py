"""Networks that are all but free of shrinkage, for intervals and tests.

A penalty that predicts well biases strong edges by several times their error, and spreads a change
in one edge over its neighbours. A light ridge does neither, and is much quicker than a light lasso.

With n the simplex's normal, adding ``n u' + u n'`` to a precision changes nothing observable. Least
squares picks a u that smears each edge over both its parts' other pairs; an L1 criterion picks one
that leaves a sparse network sparse.
"""

from typing import Any, NamedTuple

import numpy as np

from skcompo._simplex.precision import fit_precision
from skcompo._typing import Floats


class _Criterion(NamedTuple):
    """An elastic net whose L1 term is rounded off below ``rounding`` standard errors."""

    l1_ratio: float
    rounding: float
    n_steps: int


# Rounding off costs some bias, which cancels in a difference, and saves noise and steps.
_FOR_CONTRASTS = _Criterion(l1_ratio=1.0, rounding=1.0, n_steps=10)


class _Network(NamedTuple):
    couplings: Floats
    own_terms: Floats  # The precision's diagonal, in the same standard units.
    normal: Floats
    converged: bool


def interval_penalty(n_rows: int, n_parts: int) -> float:
    """A ridge whose bias is below the sampling error, and negligible when rows abound."""
    return float(min(0.2, (n_parts / n_rows) ** 2) / np.sqrt(n_rows))


def contrast_penalty(n_rows: int, n_parts: int) -> float:
    """A ridge for tests. It can be heavier, since most of its bias cancels in a difference."""
    return float(min(3, 10 * n_parts / n_rows) / np.sqrt(n_rows))


def unshrunk_couplings(density: Any, shares: Floats, alpha: float) -> tuple[Floats, bool]:
    """What the density's couplings tend to as its penalty vanishes; and convergence."""
    criterion = _Criterion(density.l1_ratio, rounding=0.1, n_steps=30 if density.l1_ratio else 1)
    network = _fit(density, shares, alpha, criterion)
    return network.couplings, network.converged


def contrast(density: Any, first: Floats, second: Floats, alpha: float) -> tuple[Floats, bool]:
    """The change in each pair's partial correlation between two tables; and convergence.

    Unlike a coupling, a partial correlation has much the same error for every pair in every
    network, and stays as it was when only another edge changes.
    """
    n_parts, converged = first.shape[1], True
    change, normal = np.zeros((n_parts, n_parts)), np.zeros(n_parts)
    for sign, shares in (-1, first), (1, second):
        network = _fit(density, shares, alpha, _FOR_CONTRASTS)
        scale = network.own_terms**-0.5
        change += sign * network.couplings * np.outer(scale, scale)
        normal += scale * network.normal
        converged &= network.converged
    # The change may be sparse even where neither network is.
    return _sparsify(change, normal, 1 / len(first) + 1 / len(second), _FOR_CONTRASTS), converged


def _fit(density: Any, shares: Floats, alpha: float, criterion: _Criterion) -> _Network:
    scatter = density._floored_scatter(shares)
    gaussian = fit_precision(scatter, alpha, 0.0, density.tol, density.max_iter)
    whitener = gaussian.whitener * scatter.sd
    precision, normal = whitener.T @ whitener, scatter.sd / np.linalg.norm(scatter.sd)
    # Unlike the sparse form's diagonal, which is normally a little larger, this is never negative.
    projected = np.diag(precision)
    moved = _sparsify(precision, normal, np.outer(projected, projected) / len(shares), criterion)
    own = np.diag(moved)
    return _Network(np.diag(own) - moved, np.maximum(own, projected), normal, gaussian.converged)


def _sparsify(
    matrix: Floats, normal: Floats, variance: Floats | float, criterion: _Criterion
) -> Floats:
    """Subtract the ``n u' + u n'`` that minimises the criterion off the diagonal."""
    l1_ratio, floor = criterion.l1_ratio, criterion.rounding**2 * variance
    both, moved = np.outer(normal, normal), matrix
    for _ in range(criterion.n_steps):
        weights = l1_ratio / np.sqrt(moved**2 + floor) + (1 - l1_ratio)
        np.fill_diagonal(weights, 0)
        gram = weights * both
        # The constant settles u where two parts are so much wider than the rest that it is moot.
        np.fill_diagonal(gram, weights @ normal**2 + 1e-10 * weights.max(axis=1))
        gauge = np.outer(normal, np.linalg.solve(gram, (weights * matrix) @ normal))
        moved = matrix - gauge - gauge.T
    return moved
