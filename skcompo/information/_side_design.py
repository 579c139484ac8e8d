"""How the side variables lie across the groups of a study, and what follows for its folds."""

import numpy as np

from skcompo._utils.labels import encode_by_appearance, encode_rows
from skcompo._utils.typing import Booleans, Floats, Integers
from skcompo.information._cells import Cells
from skcompo.information._decoder.expansion import Standardisation
from skcompo.information._folds import Folds

# A side variable belongs to the wells if more than this share of its variance lies between them.
_SHARE_BETWEEN_WELLS = 0.5
# If more of the tested cells than this have an input that training never saw at their side values,
# a classifier that reads those values does more harm than good.
_MOST_UNSEEN_COMBINATIONS = 0.1
# If more of them than this have a category that training never saw, nothing can be learnt of it.
_MOST_UNSEEN_CATEGORIES = 0.5
# Side variables fix the input if they leave less of its variance unexplained than the first share,
# and clearly do not if they leave more than the second.
_FIXED_INPUT, _FREE_INPUT = 0.02, 0.1


def check_side_variables(cells: Cells, folds: Folds, *, is_resample: bool) -> None:
    """Refuse side variables that the folds, and not the study, make impossible to condition on."""
    side = cells.X[:, cells.side]
    members = side[:, _is_indicator(side)] > 0
    unseen = [
        members[test][:, ~members[train].any(axis=0)].any(1) for train, test in folds.splits()
    ]
    if (share := np.concatenate(unseen).mean()) > _MOST_UNSEEN_CATEGORIES:
        raise ValueError(
            f"For {share:.0%} of the cells, the category of a side variable never occurs in "
            "training, so nothing can be conditioned on it. That happens when groups holds out "
            "whole categories: give a batch as groups or as a side variable, not as both. If it "
            "is a quantity in whole numbers, such as age, standardise it."
        )
    if is_resample or not _belongs_to_wells(cells).any():
        return
    in_training = [_unexplained_share(side[train], cells.codes[train]) for train in folds.training]
    if np.mean(in_training) <= _FIXED_INPUT and _unexplained_share(side, cells.codes) > _FREE_INPUT:
        raise ValueError(
            "There are too few groups for these side variables: once some are held out, the side "
            "variables fix the input of the rest. Add groups, or leave out the side variables "
            "that are constant within a well."
        )


def is_one_category(cells: Cells) -> bool:
    """Whether the side variables are a single category, whose shares of the inputs say it all."""
    side = cells.X[:, cells.side]
    return bool(_is_indicator(side).all() and np.all(side.sum(axis=1) == 1))


def reveals_wells(cells: Cells) -> bool:
    """Whether some quantity among the side variables would let a classifier recognise a well."""
    return bool(np.any(_belongs_to_wells(cells) & ~_is_indicator(cells.X[:, cells.side])))


def folds_hide_the_design(cells: Cells, folds: Folds) -> bool:
    """Whether a held-out well's input is often one that training never saw at its side values.

    That is so with one well of each dose on a plate. A classifier that reads the plate then learns
    that the very dose which it is about to be tested on does not occur there.
    """
    columns = cells.side[_belongs_to_wells(cells)]
    if not len(columns):
        return False
    combinations = encode_rows(np.column_stack([cells.X[:, columns], cells.codes]))
    unseen = [~np.isin(combinations[test], combinations[train]) for train, test in folds.splits()]
    return bool(np.concatenate(unseen).mean() > _MOST_UNSEEN_COMBINATIONS)


def find_batches(cells: Cells) -> Integers | None:
    """Each cell's combination of the categories that belong to whole groups, if there are any."""
    if cells.groups is None or not len(cells.side):
        return None
    side = cells.X[:, cells.side]
    columns = _is_indicator(side) & np.isclose(_share_between(side, cells.groups), 1, rtol=1e-9)
    if not columns.any():
        return None
    _, first, groups = np.unique(cells.groups, return_index=True, return_inverse=True)
    return encode_by_appearance(encode_rows(side[first][:, columns]))[groups]


def _is_indicator(side: Floats) -> Booleans:
    return np.asarray(((side == 0) | (side == 1)).all(axis=0))


def _belongs_to_wells(cells: Cells) -> Booleans:
    wells = cells.wells
    if wells is None:
        return np.zeros(len(cells.side), dtype=bool)
    return _share_between(cells.X[:, cells.side], wells) > _SHARE_BETWEEN_WELLS


def _share_between(side: Floats, groups: Integers) -> Floats:
    """The share of each column's variance that lies between these groups, or 0 if it has none."""
    sizes, rows = np.maximum(np.bincount(groups), 1), Standardisation.fit(side.T).apply(side.T)
    return np.array([np.sum(np.bincount(groups, row) ** 2 / sizes) for row in rows]) / len(side)


def _unexplained_share(side: Floats, codes: Integers) -> float:
    """The share of the inputs' variance that no linear function of the side variables explains."""
    inputs = np.eye(codes.max() + 1)[codes] - np.bincount(codes) / len(codes)
    rows = Standardisation.fit(side.T).apply(side.T)
    products = rows @ inputs
    slopes = np.linalg.lstsq(rows @ rows.T, products, rcond=1e-10)[0]
    return float(1 - np.sum(products * slopes) / np.sum(inputs**2))
