"""Closing rows to a constant sum, with or without replacing their zeros."""

from numbers import Real

import numpy as np
from scipy import sparse
from sklearn.utils import check_scalar

from skcompo._composition import close_rows, close_sparse_rows
from skcompo._typing import Floats, Table
from skcompo._zeros import learn_replacement, replace_zeros
from skcompo.preprocessing._base import PartsTransformer


class Closure(PartsTransformer):
    """Divide each row by its sum. Sparse input stays sparse.

    Parameters
    ----------
    total : float, default=1.0
        What each row sums to afterwards: 100 gives percentages.

    Examples
    --------
    >>> from skcompo.preprocessing import Closure
    >>> Closure().fit_transform([[2, 6, 0], [1, 1, 2]])
    array([[0.25, 0.75, 0.  ],
           [0.25, 0.25, 0.5 ]])
    """

    def __init__(self, total: float = 1.0) -> None:
        self.total = total

    def _learn(self, values: Table) -> None:
        check_scalar(self.total, "total", Real)
        if not 0 < self.total < np.inf:
            raise ValueError(f"total must be positive and finite, not {self.total!r}.")

    def _apply(self, values: Table, X: Table) -> Table:
        shares = (close_sparse_rows if sparse.issparse(values) else close_rows)(values, X)
        if self.total != 1:
            shares *= self.total
        return shares


class ZeroReplacer(PartsTransformer):
    """Close each row to 1, and give its zeros a small share.

    A row with z zeros has each set to δ and its other parts multiplied by ``1 - zδ``, which keeps
    the ratios between them. Where zδ would exceed ½, that row uses ``δ = 1 / (2z)``.
    :class:`~skcompo.LogitNormalCompositional` replaces zeros by the same rule.

    Parameters
    ----------
    replacement : "auto" or float, default="auto"
        δ, as a share of the closed row. "auto" is 0.65 times the smallest positive share seen in
        ``fit``. Do not tune it by a density's ``score``, which rewards piling zeros on one value.

    Attributes
    ----------
    replacement_ : float
        The δ in use.

    Examples
    --------
    >>> from skcompo.preprocessing import ZeroReplacer
    >>> ZeroReplacer(0.02).fit_transform([[5, 5, 0], [1, 1, 2]])
    array([[0.49, 0.49, 0.02],
           [0.25, 0.25, 0.5 ]])
    """

    def __init__(self, replacement: str | float = "auto") -> None:
        self.replacement = replacement

    def _read(self, X: Table, *, reset: bool) -> Floats:
        return close_rows(super()._read(X, reset=reset), X)

    def _learn(self, values: Floats) -> None:
        self.replacement_ = learn_replacement(values, self.replacement)

    def _apply(self, values: Floats, X: Table) -> Floats:
        return replace_zeros(values, self.replacement_)
