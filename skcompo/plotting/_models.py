"""Relating users' tables to fitted models."""

import warnings
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from skcompo._density.observation.blocks import close_blocks
from skcompo._density.observation.counts import are_whole
from skcompo._density.reading import block_membership, read_table
from skcompo._utils.pipelines import split_steps
from skcompo._utils.tables import take_rows
from skcompo._utils.typing import Floats, Integers, Seed, Table


def fitted_channel(model: Any) -> tuple[Any, Integers]:
    """The ``ChannelCapacity`` of a bare model, pipeline or search, and its inputs' dose order."""
    channel = split_steps(model)[1]
    check_is_fitted(channel)
    if not hasattr(channel, "pcd_"):
        raise TypeError(f"Expected a fitted ChannelCapacity; got {type(channel).__name__}.")
    return channel, channel.dose_order_


def modelled_table(model: Any, X: Table) -> tuple[Floats, dict[str, Any]]:
    """``X`` as the model's density sees it, and how to draw a table like it.

    Returns
    -------
    shares : ndarray of shape (n_rows, n_parts)
        After any preprocessing, and closed within each block. Rows with gaps are left out.
    like : dict
        For ``sample``: each of those rows' ``depth`` and ``covariates``, where they apply.
    """
    transformers, density = split_steps(model)
    for transformer in transformers:
        X = transformer.transform(X)
    table, membership = read_table(density, X, reset=False), block_membership(density)
    totals = table.amounts @ membership
    rows = np.flatnonzero(totals.min(axis=1) > 0)
    if not len(rows):
        raise ValueError("Every row of X has a gap. Fill them in first, with DensityImputer.")
    like = {}
    if density.counts_ and are_whole(table.amounts[rows]).all():
        like["depth"] = totals[rows]
    if table.covariate_columns is not None:
        like["covariates"] = take_rows(table.covariate_columns, rows)
    return close_blocks(table.amounts[rows], membership), like


def draw_like(density: Any, like: dict[str, Any], n_draws: int, random_state: Seed) -> Floats:
    """Shares from a fitted density, at the depths and covariates of rows taken in turn."""
    n_rows = max((table.shape[0] for table in like.values()), default=1)
    rows = np.linspace(0, n_rows, n_draws, endpoint=False).astype(int)
    given = {name: take_rows(table, rows) for name, table in like.items()}
    draws = density.sample(n_draws, random_state=random_state, **given)
    return close_blocks(draws, block_membership(density))


def score_shares(density: Any, shares: Floats) -> Floats:
    """The log density of an array whose columns are known to be in the fitted order."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        return density.score_samples(shares)
