"""Views that treat the columns alike, whether or not they form a time series."""

from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import chdtri

from skcompo._utils.typing import Booleans, Floats, Integers, Table
from skcompo.information._decoder.expansion import MAX_FEATURES, ColumnExpansion, LogScale
from skcompo.information._decoder.views.base import View

BASES = ("linear", "spline", "quadratic")

# The quadratic basis multiplies this many principal components, which gives 36 products.
_N_QUADRATIC_AXES = 8
# The chance that the screen keeps some column of pure noise.
_FALSE_ALARM_RATE = 0.002
# The screen tries every pair of columns only up to this many columns.
_MOST_COLUMNS_TO_PAIR = 200
# It reads at most about this many cells. With more, uninformative columns do little harm anyway.
_MOST_CELLS_TO_SCREEN = 4000
# A screen that keeps a larger share of the columns removes too little noise to be worth its fits.
_MOST_SHARE_KEPT = 0.5
# The screen compares the classes' means of this many cosines of the ranks. Those respond to level,
# spread and skew.
_SCREEN_WAVES = 3


class ColumnBasis(View):
    """A view of each column, as it is or through smooth functions of it.

    Parameters
    ----------
    basis : {"linear", "spline", "quadratic"}, default="linear"
        ``"linear"`` is the standardised columns. ``"spline"`` adds cosines of each column's ranks,
        whose amplitudes fall so that a ridge on them acts as a smoothing spline. ``"quadratic"``
        adds to those the products of the eight leading principal components of the normal scores.
    screen : bool, default=False
        Keep only the columns that differ between the inputs, alone or multiplied by another. If
        over half of them do, the screen is of no use and the view gives no features.
    max_columns : int or None, default=None
        Give no features if there are more columns than this, after any screen. It saves the time
        of a basis that is too large to be learnt.

    Attributes
    ----------
    columns_ : ndarray of int
        The positions of the columns that the view reads.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(100, 3))
    >>> ColumnBasis("spline").fit_transform(X).shape
    (100, 15)
    """

    __module__ = "skcompo.information"

    scales_features: ClassVar[bool] = True

    def __init__(
        self, basis: str = "linear", *, screen: bool = False, max_columns: int | None = None
    ) -> None:
        self.basis = basis
        self.screen = screen
        self.max_columns = max_columns

    @property
    def uses_labels(self) -> bool:  # type: ignore[override]
        """Whether the view must be fitted again in every fold."""
        return self.screen

    def fit(self, X: Table, y: Any = None) -> Self:
        """Learn the scales and ranks of the columns.

        Parameters
        ----------
        X : array of shape (n_cells, n_columns)
        y : array-like of shape (n_cells,), optional
            The inputs, which only the screen needs.
        """
        if self.basis not in BASES:
            raise ValueError(f"basis must be one of {BASES}, not {self.basis!r}.")
        if self.screen and y is None:
            raise ValueError("ColumnBasis requires y, the input of each cell, with screen=True.")
        values = self._read(X, reset=True)
        self.columns_: Integers = np.arange(values.shape[1])
        self._expansion = None
        if self.screen:
            self.columns_ = _informative_columns(values, np.unique(y, return_inverse=True)[1])
        if self.max_columns is not None and len(self.columns_) > self.max_columns:
            self.columns_ = self.columns_[:0]
        if n_columns := len(self.columns_):
            n_waves = 0 if self.basis == "linear" else _count_waves(len(values), n_columns)
            n_axes = _N_QUADRATIC_AXES if self.basis == "quadratic" and n_columns > 1 else 0
            self._expansion = ColumnExpansion.fit(self._chosen(values), n_waves, n_axes)
        return self

    def transform(self, X: Table) -> Floats:
        """The features, of shape (n_cells, n_features)."""
        chosen = self._chosen(self._read(X, reset=False))
        return chosen if self._expansion is None else self._expansion.transform(chosen)

    def _chosen(self, values: Floats) -> Floats:
        return values if len(self.columns_) == values.shape[1] else values[:, self.columns_]


class Logarithms(View):
    """A view of the columns, with logarithms in place of those that are positive and skewed.

    It finds fold changes and ratios, which are linear in the logarithms. If no column is nearer to
    log-normal than to normal, the view gives no features.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).lognormal(size=(100, 2))
    >>> Logarithms().fit(X).transform([[1, np.e]])
    array([[0., 1.]])
    """

    __module__ = "skcompo.information"

    def fit(self, X: Table, y: Any = None) -> Self:
        """Decide which columns of X (n_cells, n_columns) to take logarithms of."""
        self._log_scale = LogScale.fit(self._read(X, reset=True).T)
        return self

    def transform(self, X: Table) -> Floats:
        """The features, of the shape of X or with no columns."""
        values = self._read(X, reset=False)
        return (
            self._log_scale.apply(values.T).T if self._log_scale.is_logged.any() else values[:, :0]
        )


def _count_waves(n_cells: int, n_columns: int) -> int:
    """The number of cosines in each column's spline: more with more cells, fewer with more columns.

    The fifth root of the cells is the usual rate for a smoothing spline. One column gets 8 cosines
    from 100 cells, and 20 from 10,000 or more.
    """
    wanted = 3.2 * min(n_cells, 10_000) ** 0.2 / n_columns**0.5
    return int(max(min(wanted, MAX_FEATURES / n_columns), 2))


def _informative_columns(X: Floats, codes: Integers) -> Integers:
    """The columns that differ between classes, or the best one if none does.

    Returns no column at all if that would keep over half of them.
    """
    n_columns = X.shape[1]
    if n_columns == 1:
        return np.arange(0)
    # Taken in order of class, every class keeps its share of the cells.
    rows = np.argsort(codes, kind="stable")[:: len(X) // _MOST_CELLS_TO_SCREEN + 1]
    _, starts, counts = np.unique(codes[rows], return_index=True, return_counts=True)
    first = np.cos(np.pi * _rank_positions(X[rows].T))
    # cos(t), cos(2 t) and cos(3 t).
    waves = np.array([first, 2 * first**2 - 1, (4 * first**2 - 3) * first])
    waves -= waves.mean(axis=2, keepdims=True)
    between = (np.add.reduceat(waves, starts, axis=2) ** 2 / counts).sum(axis=2)
    statistics = (between / (np.mean(waves**2, axis=2) + 1e-12)).sum(axis=0)
    # A column's cosines are slightly correlated, so this is a threshold and not an exact test.
    kept = statistics > chdtri(_SCREEN_WAVES * (len(counts) - 1), _FALSE_ALARM_RATE / n_columns)
    if 2 < n_columns <= _MOST_COLUMNS_TO_PAIR and kept.mean() <= _MOST_SHARE_KEPT:
        kept |= _differ_in_pairs(waves[0], starts)
    kept[statistics.argmax()] |= not kept.any()
    return np.flatnonzero(kept & (kept.mean() <= _MOST_SHARE_KEPT))


def _rank_positions(columns: Floats) -> Floats:
    """The rank of each entry within its row, between 0 and 1. Ties share their middle rank."""
    order = np.argsort(columns, axis=1)
    ordered, n_cells = np.take_along_axis(columns, order, axis=1), columns.shape[1]
    starts_run = np.ones(columns.shape, dtype=bool)
    starts_run[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
    starts = np.flatnonzero(starts_run)
    lengths = np.diff(starts, append=columns.size)
    middles = np.repeat((starts % n_cells + lengths / 2) / n_cells, lengths)
    positions = np.empty(columns.shape)
    np.put_along_axis(positions, order, middles.reshape(columns.shape), axis=1)
    return positions


def _differ_in_pairs(scores: Floats, starts: Integers) -> Booleans:
    """The columns whose product with some other column differs between the classes.

    ``scores`` has the shape (n_columns, n_cells), and the classes begin at ``starts``.
    """
    n_columns, n_cells = scores.shape
    total, squares = scores @ scores.T, scores**2
    variance = squares @ squares.T / n_cells - (total / n_cells) ** 2
    between = -(total**2) / n_cells
    for own in np.split(scores, starts[1:], axis=1):
        between += (own @ own.T) ** 2 / own.shape[1]
    np.fill_diagonal(between, 0)
    threshold = chdtri(len(starts) - 1, _FALSE_ALARM_RATE / (n_columns * (n_columns - 1) / 2))
    return np.asarray(np.any(between > threshold * (variance + 1e-12), axis=1))
