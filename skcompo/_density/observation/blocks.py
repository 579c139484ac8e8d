"""Arithmetic on blocks of parts. ``membership`` has shape (n_parts, n_blocks), with one 1 a row."""

from skcompo._utils.typing import Floats


def even_weights(membership: Floats) -> Floats:
    """The weights that make each block's level the plain mean of its parts."""
    return membership / membership.sum(axis=0)


def without_levels(rows: Floats, weights: Floats, membership: Floats) -> Floats:
    """Subtract each block's weighted mean: a shift that its parts share is not observed."""
    return rows - rows @ weights @ membership.T


def close_blocks(rows: Floats, membership: Floats) -> Floats:
    """Shares that sum to 1 within each block."""
    totals = rows @ membership
    return rows / (totals if totals.shape[1] == 1 else totals @ membership.T)
