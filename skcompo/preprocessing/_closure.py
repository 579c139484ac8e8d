"""Closing rows to a constant sum, with or without replacing their zeros."""

from numbers import Real

import numpy as np
from scipy import sparse
from sklearn.utils import check_scalar

from skcompo._utils.amounts import close_rows, close_sparse_rows, part_labels
from skcompo._utils.typing import Floats, Table
from skcompo._utils.zeros import Setting, learn_replacement, replace_zeros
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

    __module__ = "skcompo.preprocessing"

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

    Each zero is set to δ, and the row's other parts shrink to make room, which keeps the ratios
    between them. Where a row's δs would add up to more than ½, they are scaled down to that.
    It prepares a table for log-ratios. The densities take zeros as they are.

    Parameters
    ----------
    replacement : "auto", "per_part", float, array-like or mapping, default="auto"
        δ, as a share of the closed row. Do not tune it by a density's ``score``, which rewards
        piling zeros on one value.

        - "auto": 0.65 times the smallest positive share seen in ``fit``. It suits counts, and
          warns if that is far below all that a part with zeros otherwise shows.
        - "per_part": 0.65 times each part's own smallest positive share, or the table's for a part
          never seen. It suits measurements, where each part has its own detection limit.
        - A float, or an array of one share for each part.
        - A dict or Series from column labels (positions, if there are none) to shares. The
          parts that it leaves out follow "per_part".

    Attributes
    ----------
    replacement_ : float or ndarray of shape (n_parts,)
        The δ in use.

    References
    ----------
    Martín-Fernández, Barceló-Vidal and Pawlowsky-Glahn (2003). Dealing with zeros and missing
    values in compositional data sets using nonparametric imputation. Math Geol 35:253.

    Examples
    --------
    >>> from skcompo.preprocessing import ZeroReplacer
    >>> ZeroReplacer(0.02).fit_transform([[5, 5, 0], [1, 1, 2]])
    array([[0.49, 0.49, 0.02],
           [0.25, 0.25, 0.5 ]])
    """

    __module__ = "skcompo.preprocessing"

    def __init__(self, replacement: Setting = "auto") -> None:
        self.replacement = replacement

    def _read(self, X: Table, *, reset: bool) -> Floats:
        return close_rows(super()._read(X, reset=reset), X)

    def _learn(self, values: Floats) -> None:
        self.replacement_ = learn_replacement(values, self.replacement, part_labels(self))

    def _apply(self, values: Floats, X: Table) -> Floats:
        return replace_zeros(values, self.replacement_)
