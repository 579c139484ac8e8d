"""Cross-validation folds that hold every input and never split a group."""

from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import xlogy
from sklearn.model_selection import PredefinedSplit

from skcompo._utils.fitting import make_generator
from skcompo._utils.labels import show_label
from skcompo._utils.study_design import StudyDesign
from skcompo._utils.typing import Booleans, Integers
from skcompo.information._cells import Cells

# The number of folds wherever the user's own splitter cannot be used.
INTERNAL_FOLDS = 5
# Folds are unbalanced if the mutual information of a cell's fold and its input exceeds this many
# nats. Their scores are then aligned: see ``score_fold``.
_NEGLIGIBLE_INFORMATION = 1e-3


@dataclass(frozen=True)
class Folds:
    """The splits of a cross-validation.

    Out-of-fold scores always come in the order of ``tested``: each fold's test cells in turn.

    Attributes
    ----------
    training : ndarray of shape (n_folds, n_cells)
        Marks the training cells of each fold.
    tests : list of ndarray
        The positions of each fold's test cells.
    codes : ndarray of shape (n_cells,)
        Each cell's input.
    """

    training: Booleans
    tests: list[Integers]
    codes: Integers

    @classmethod
    def from_splits(cls, splits: Any, codes: Integers) -> "Folds":
        """From (train, test) pairs of positions or masks. Folds that test no cell are left out."""
        masks = [(_mask(train, len(codes)), _mask(test, len(codes))) for train, test in splits]
        masks = [(train, test) for train, test in masks if test.any()]
        training = np.array([train for train, _ in masks]).reshape(len(masks), len(codes))
        return cls(training, [np.flatnonzero(test) for _, test in masks], codes)

    def splits(self) -> list[tuple[Integers, Integers]]:
        """The (train, test) pairs of positions, as scikit-learn writes them."""
        return list(zip(map(np.flatnonzero, self.training), self.tests, strict=True))

    @cached_property
    def tested(self) -> Integers:
        return np.concatenate(self.tests)

    @cached_property
    def are_unbalanced(self) -> bool:
        """Whether the test sets differ so much that a cell's fold says something of its input."""
        m = self.codes.max() + 1
        counts = np.array([np.bincount(self.codes[test], minlength=m) for test in self.tests])
        joint = counts / counts.sum(axis=0) / m
        information = xlogy(joint, m * joint / joint.sum(axis=1, keepdims=True)).sum()
        return bool(information > _NEGLIGIBLE_INFORMATION)

    def units(self, groups: Integers | None) -> Integers | None:
        """The independent unit of each tested cell, or None if each entry stands alone.

        Without groups the unit is the cell, which a repeated splitter tests several times.
        """
        if groups is not None:
            return groups[self.tested]
        return self.tested if np.bincount(self.tested).max() > 1 else None


def check_cv(cv: Any, n_rows: int, seed: int) -> Any:
    """A number of folds, a splitter, or a list of masks over the caller's rows."""
    if isinstance(cv, Integral):
        if int(cv) < 2:
            raise ValueError(f"cv must be at least 2, not {cv}.")
        return int(cv)
    if isinstance(cv, str) or not (hasattr(cv, "split") or np.iterable(cv)):
        raise ValueError(
            f"cv must be a number of folds, a splitter or a list of (train, test), not {cv!r}."
        )
    if isinstance(cv, PredefinedSplit):
        cv = cv.split()
    if hasattr(cv, "split"):
        return _seeded(cv, seed)
    return [(_mask(train, n_rows), _mask(test, n_rows)) for train, test in cv]


def make_folds(cv: Any, cells: Cells, seed: int, batches: Integers | None = None) -> Folds:
    """Split the cells as ``cv``, from ``check_cv``, says.

    A number of folds also keeps the inputs in balance within ``batches`` of whole groups.
    """
    if isinstance(cv, int):
        fold_of_cell = StudyDesign(cells.codes, cells.groups, batches).split(cv, seed)
        splits = [(fold_of_cell != k, fold_of_cell == k) for k in range(fold_of_cell.max() + 1)]
    elif isinstance(cv, list):
        splits = [(train[cells.rows], test[cells.rows]) for train, test in cv]
    else:
        splits = cv.split(cells.X, cells.codes, cells.groups)
    folds = Folds.from_splits(splits, cells.codes)
    _check_folds(folds, cells.classes, cells.groups)
    return folds


def _seeded(splitter: Any, seed: int) -> Any:
    """A splitter that shuffles must give the same folds each time, or nothing can be paired."""
    if not isinstance(getattr(splitter, "random_state", 0), Integral):
        splitter = deepcopy(splitter)
        state = splitter.random_state
        splitter.random_state = (
            seed if state is None else int(make_generator(state).integers(2**31))
        )
    return splitter


def _check_folds(folds: Folds, classes: NDArray[Any], groups: Integers | None) -> None:
    codes, tested = folds.codes, np.zeros(len(folds.codes), dtype=bool)
    for train, test in zip(folds.training, folds.tests, strict=True):
        tested[test] = True
        if (label := _absent(codes[train], classes)) is not None:
            raise ValueError(
                f"cv leaves no cell of input {label} to train on in one of its folds. Use a "
                "stratified splitter that shuffles, or more groups for that input."
            )
        if train[test].any():
            raise ValueError("cv puts the same cell in a training set and in its test set.")
        if groups is not None and np.isin(groups[test], groups[train], kind="table").any():
            raise ValueError(
                "cv puts cells of one group on both sides of a fold. Give it a number, or a "
                "splitter that takes groups, such as StratifiedGroupKFold. Cells that share a "
                "stretch of their tracks, as sisters do, count as one group."
            )
    if (label := _absent(codes[tested], classes)) is not None:
        raise ValueError(f"cv never tests a cell of input {label}. Use a stratified splitter.")


def _absent(codes: Integers, classes: NDArray[Any]) -> str | None:
    counts = np.bincount(codes, minlength=len(classes))
    return None if counts.all() else show_label(classes[counts.argmin()])


def _mask(rows: Any, n_rows: int) -> Booleans:
    mask = np.zeros(n_rows, dtype=bool)
    mask[rows] = True
    return mask
