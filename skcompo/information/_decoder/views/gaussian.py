"""A view that fits one normal distribution to the responses to each input."""

from typing import Any, Self

import numpy as np

from skcompo._utils.typing import Floats, Integers, Table
from skcompo.information._chunks import map_chunks
from skcompo.information._decoder.expansion import LogScale, Standardisation, principal_axes
from skcompo.information._decoder.views.base import MAX_STANDARD_VALUE, LikelihoodView

# More columns are reduced to this many principal components. Covariances among still more would
# take more cells than studies have.
_MAX_DIMENSIONS = 64
# Those components are found from at most about this many cells.
_MOST_CELLS_FOR_AXES = 1000
# The least variance in any direction, as a share of a column's, which keeps ties finite.
_LEAST_VARIANCE = 1e-6


class GaussianPerInput(LikelihoodView):
    """A view that gives each input a normal distribution with a covariance of its own.

    It finds codes in variances and correlations, such as waves whose phase varies between cells.
    Each covariance keeps the principal axes that stand out from sampling noise, and gives the rest
    one common variance. Positive, skewed columns are first replaced by their logarithms.

    Attributes
    ----------
    classes_ : ndarray of shape (n_inputs,)
        The inputs, in the order of the output's columns.

    References
    ----------
    Tipping and Bishop (1999). Probabilistic principal component analysis. Journal of the Royal
    Statistical Society B 61, 611-622.

    Examples
    --------
    >>> from skcompo.datasets import make_dose_response
    >>> cells = make_dose_response(100, family="variance", random_state=0)
    >>> GaussianPerInput().fit(cells.data, cells.target).transform([[20]]).argmax().item()
    2
    """

    __module__ = "skcompo.information"

    def fit(self, X: Table, y: Any = None) -> Self:
        """Fit the distributions to X (n_cells, n_columns) and the input y of each cell."""
        columns, members = self._read(X, reset=True).T, self._read_labels(y)
        self._log_scale = LogScale.fit(columns)
        columns = self._log_scale.apply(columns)
        self._standardisation = Standardisation.fit(columns)
        columns = self._standardisation.apply(columns)
        # The principal axes also leave out what is constant, or repeats another column.
        stride = len(columns.T) // _MOST_CELLS_FOR_AXES + 1 if len(columns) > _MAX_DIMENSIONS else 1
        self._axes = principal_axes(columns[:, ::stride])[1][:, :_MAX_DIMENSIONS].T
        components = self._axes @ columns

        means, covariances = [], []
        for rows in members:
            own = components.take(rows, axis=1)
            means.append(own.mean(axis=1))
            own -= means[-1][:, None]
            covariances.append(own @ own.T / max(len(rows) - 1, 1))
        variances, axes = np.linalg.eigh(covariances)
        variances = np.maximum(shrink_eigenvalues(variances, self._counts), _LEAST_VARIANCE)
        self._whiteners = axes.mT / np.sqrt(variances)[..., None]
        self._centres = np.vecdot(self._whiteners, np.array(means)[:, None])
        self._log_volumes = np.log(variances).sum(axis=1) / 2
        return self

    def transform(self, X: Table) -> Floats:
        """The log-likelihood of each input, up to a constant for each cell: (n_cells, n_inputs)."""
        columns = self._read(X, reset=False).T
        columns = self._standardisation.apply(self._log_scale.apply(columns))
        components = self._axes @ columns.clip(-MAX_STANDARD_VALUE, MAX_STANDARD_VALUE)

        def squared_distances(chunk: slice) -> Floats:
            whitened = self._whiteners @ components[:, chunk]
            whitened -= self._centres[..., None]
            return np.asarray(np.einsum("ijk,ijk->ik", whitened, whitened))

        distances = np.hstack(map_chunks(squared_distances, columns.shape[1], self._centres.size))
        return (-distances / 2 - self._log_volumes[:, None]).T


def shrink_eigenvalues(variances: Floats, counts: Integers | Floats) -> Floats:
    """Replace the eigenvalues that sampling alone could have spread out by their mean.

    ``variances`` has a row of rising eigenvalues for each covariance, from ``counts`` cells. From
    the largest down, one is kept if it exceeds the edge of the Marchenko-Pastur law for the rest.
    """
    n_dimensions = variances.shape[1]
    running_means = np.cumsum(variances, axis=1) / np.arange(1, n_dimensions + 1)
    edges = (1 + np.sqrt(n_dimensions / counts))[:, None] ** 2 * running_means
    is_kept = np.logical_and.accumulate((variances > edges)[:, ::-1], axis=1)[:, ::-1]
    noise = np.sum(variances * ~is_kept, axis=1) / np.maximum(np.sum(~is_kept, axis=1), 1)
    return np.where(is_kept, variances, noise[:, None])
