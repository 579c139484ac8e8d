"""Keeping the gaps themselves from becoming information.

A filled stretch of a track is smoother than a measured one, so a classifier can tell where the gaps
were. If cells are lost more often or sooner under some stimuli, it would read the stimulus from
that. The cure is to hide further frames, until every stimulus has lost its frames alike. With
side variables, that must hold among cells whose side variables are alike.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.stats import rankdata
from sklearn.preprocessing import scale

from skcompo._utils.typing import Booleans, Integers
from skcompo.information._cells import Cells, warn_user
from skcompo.information._decoder.selection import select_pool
from skcompo.information._decoder.views.columns import ColumnBasis
from skcompo.information._folds import INTERNAL_FOLDS, make_folds

# Hiding a larger share of the measured values can cost enough information to tell the user.
_MOST_HIDDEN_WITHOUT_WARNING = 0.1
# The least size of a stratum of side values, and the most strata. In smaller strata the rates of
# gaps would be mostly noise, and matching them would hide too many frames.
_CELLS_PER_INPUT_IN_A_STRATUM, _MOST_STRATA = 25, 32


def match_gaps(cells: Cells, seed: int) -> Cells:
    """The cells with as few further gaps as keep the gaps from predicting the input.

    Parameters
    ----------
    cells : Cells
        With NaN or inf as gaps. They are returned as they are unless those predict the input.
    seed : int
        Chooses the frames to hide, and the folds of the test.
    """
    grids = [grid for grid in cells.layout.grids() if len(grid) > 1]
    original = ~np.isfinite(cells.X)
    if not grids or cells.units_per_input.min() < 2:
        return cells
    strata = _side_strata(cells)
    if not _gaps_predict_input(original, grids, cells, strata, seed):
        return cells
    generator, is_gap = np.random.default_rng(seed), original.copy()

    def match_within_strata(match: Callable[..., Booleans]) -> None:
        for rows in strata:
            codes = np.unique(cells.codes[rows], return_inverse=True)[1]
            is_gap[rows] = match(original[rows], grids, codes, generator)

    match_within_strata(_match_rates)
    if _gaps_predict_input(is_gap, grids, cells, strata, seed):
        match_within_strata(_share_gaps)
    hidden_share = 1 - np.sum(~is_gap) / np.sum(~original)
    if hidden_share > _MOST_HIDDEN_WITHOUT_WARNING:
        warn_user(
            "The gaps differ between the inputs, and would pass for information. To give every "
            f"input the same gaps, {hidden_share:.0%} of the measured values were left out, which "
            "may lower the estimates. If tracks end early, keep to the times that most cells reach."
        )
    return cells.with_numbers(np.where(is_gap, np.nan, cells.X))


def _side_strata(cells: Cells) -> list[Integers]:
    """The rows of each set of cells with alike side variables, or of all if there are none."""
    if not len(cells.side):
        return [np.arange(len(cells.codes))]
    from sklearn.tree import DecisionTreeRegressor  # Slow to import, and seldom needed.

    side = cells.X[:, cells.side]
    # A regression tree from the ranks to themselves cuts the cells into compact strata of similar
    # size. Ranks make that independent of the units of the side variables.
    side = scale(rankdata(np.nan_to_num(side), axis=0))
    tree = DecisionTreeRegressor(
        min_samples_leaf=_CELLS_PER_INPUT_IN_A_STRATUM * len(cells.classes),
        max_leaf_nodes=_MOST_STRATA,
        random_state=0,
    )
    leaves = tree.fit(side, side).apply(side)
    return [np.flatnonzero(leaves == leaf) for leaf in np.unique(leaves)]


def _gaps_predict_input(
    is_gap: Booleans, grids: list[Integers], cells: Cells, strata: list[Integers], seed: int
) -> bool:
    """Whether the pattern of gaps alone predicts the input of held-out cells beyond chance."""
    folds = make_folds(INTERNAL_FOLDS, cells, seed)

    def is_informative(features: list[Any], views: list[tuple[str, Any]]) -> bool:
        table = np.hstack(features).astype(float)
        table = table[:, np.ptp(table, axis=0) > 0]
        if not table.size:
            return False
        # The folds keep groups whole. Dropping the groups here only skips the stricter threshold
        # that ``select_pool`` applies to grouped cells.
        gaps = replace(cells.with_features(table), groups=None)
        return select_pool(views, None, gaps, folds, seed=seed, n_jobs=1, verbose=0).is_informative

    frames, counts = [], []
    for grid in grids:
        own = is_gap[:, grid]
        n_runs = np.sum(own[:, 1:] & ~own[:, :-1], axis=1) + own[:, 0]
        frames.append(own.reshape(len(own), -1))
        counts += [own.sum(axis=1), n_runs]
    linear, screened = (
        ("linear", ColumnBasis()),
        ("screened", ColumnBasis("quadratic", screen=True)),
    )
    if is_informative(frames + counts, [linear, screened]):
        return True
    if len(strata) == 1:
        return False
    # Gaps may go with the input one way in one stratum, and the other way in another.
    totals = np.hstack(counts)
    by_stratum = np.zeros((len(strata), *totals.shape))
    for own_counts, rows in zip(by_stratum, strata, strict=True):
        own_counts[rows] = totals[rows] - totals[rows].mean(axis=0)
    return is_informative(list(by_stratum), [linear])


def _match_rates(
    is_gap: Booleans, grids: list[Integers], codes: Integers, generator: np.random.Generator
) -> Booleans:
    """Frame by frame, raise each input's chance of a gap to the highest among the inputs.

    The chances are matched separately after a gap and after a value, and for each marker also by
    whether the marker before it has a gap. That covers lost frames, lost stretches and early ends.
    """
    is_gap, m = is_gap.copy(), codes.max() + 1
    for grid in grids:
        for (frame, marker), column in np.ndenumerate(grid):
            # One of four states: add 1 for a gap in the frame before, and 2 in the marker before.
            state = np.zeros(len(codes), dtype=np.intp)
            if frame:
                state += is_gap[:, grid[frame - 1, marker]]
            if marker:
                state += 2 * is_gap[:, grid[frame, marker - 1]]
            kinds = state * m + codes
            n_cells = np.bincount(kinds, minlength=4 * m).reshape(4, m)
            rates = np.bincount(kinds, is_gap[:, column], 4 * m).reshape(4, m) / n_cells.clip(1)
            # Hiding measured values with this probability raises each rate to the highest.
            chances = (rates.max(axis=1, keepdims=True) - rates) / np.maximum(1 - rates, 1e-12)
            is_gap[:, column] |= generator.random(len(codes)) < chances.ravel()[kinds]
    return is_gap


def _share_gaps(
    is_gap: Booleans, grids: list[Integers], codes: Integers, generator: np.random.Generator
) -> Booleans:
    """Give each cell also the gaps of one cell of every other input.

    That matches gaps of any pattern exactly, but hides more. To hide less, a cell is paired with
    those that have the same rank within their own input, by their number of gaps.
    """
    columns = np.concatenate([grid.ravel() for grid in grids])
    keys = is_gap[:, columns].sum(axis=1) + generator.random(len(codes))
    members = [np.flatnonzero(codes == x) for x in range(codes.max() + 1)]
    members = [own[np.argsort(keys[own])] for own in members]
    quantiles = np.empty(len(codes))
    for own in members:
        quantiles[own] = (np.arange(len(own)) + generator.random(len(own))) / len(own)
    shared = is_gap.copy()
    for own in members:
        shared[:, columns] |= is_gap[np.ix_(own[(quantiles * len(own)).astype(int)], columns)]
    return shared
