"""Keeping the gaps themselves from becoming information.

A filled stretch of a track is smoother than a measured one, so a classifier can tell where the gaps
were. If cells are lost more often or sooner under some stimuli, it would read the stimulus from
that. The cure is to hide further frames, until every stimulus has lost its frames alike.
"""

from dataclasses import replace

import numpy as np

from skcompo._utils.typing import Booleans, Integers
from skcompo.information._cells import Cells, warn_user
from skcompo.information._decoder.selection import select_pool
from skcompo.information._decoder.views.columns import ColumnBasis
from skcompo.information._folds import SPARE_FOLDS, make_folds

# Hiding a larger share of the measured values can cost enough information to tell the user.
_MOST_HIDDEN_WITHOUT_WARNING = 0.1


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
    if not _gaps_predict_input(original, grids, cells, seed):
        return cells
    generator = np.random.default_rng(seed)
    is_gap = _match_rates(original, grids, cells.codes, generator)
    if _gaps_predict_input(is_gap, grids, cells, seed):
        is_gap = _share_gaps(original, grids, cells.codes, generator)
    hidden_share = 1 - np.sum(~is_gap) / np.sum(~original)
    if hidden_share > _MOST_HIDDEN_WITHOUT_WARNING:
        warn_user(
            "The gaps differ between the inputs, and would pass for information. To give every "
            f"input the same gaps, {hidden_share:.0%} of the measured values were left out, which "
            "may lower the estimates. If tracks end early, keep to the times that most cells reach."
        )
    return cells.with_numbers(np.where(is_gap, np.nan, cells.X))


def _gaps_predict_input(is_gap: Booleans, grids: list[Integers], cells: Cells, seed: int) -> bool:
    """Whether a classifier of the gaps alone reveals more about held-out cells than luck could."""
    features = []
    for grid in grids:
        own = is_gap[:, grid]
        n_runs = np.sum(own[:, 1:] & ~own[:, :-1], axis=1) + own[:, 0]
        features += [own.reshape(len(own), -1), own.sum(axis=1), n_runs]
    table = np.hstack(features).astype(float)
    table = table[:, np.ptp(table, axis=0) > 0]
    if not table.size:
        return False
    views = [("linear", ColumnBasis()), ("screened", ColumnBasis("quadratic", screen=True))]
    folds = make_folds(SPARE_FOLDS, cells, seed)
    # The folds keep groups whole, but the test does not ask that every group agree.
    gaps = replace(cells.with_features(table), groups=None)
    return select_pool(views, None, gaps, folds, seed=seed, n_jobs=1, verbose=0).is_informative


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
            state = np.zeros(len(codes), dtype=np.intp)
            if frame:
                state += is_gap[:, grid[frame - 1, marker]]
            if marker:
                state += 2 * is_gap[:, grid[frame, marker - 1]]
            kinds = state * m + codes
            n_cells = np.bincount(kinds, minlength=4 * m).reshape(4, m)
            rates = np.bincount(kinds, is_gap[:, column], 4 * m).reshape(4, m) / n_cells.clip(1)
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
