"""The logit-normal density: a Gaussian on log-ratios."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax

from skcompo._density.base import CompositionalDensity
from skcompo._density.docstrings import SHARED_DOCS
from skcompo._density.family.exponent import interactions_of
from skcompo._density.family.structured import StructuredMatrix
from skcompo._density.fitting.model import AmountModel
from skcompo._density.observation.blocks import even_weights, without_levels
from skcompo._density.observation.entries import Entries, ObservedTable
from skcompo._density.observation.posterior import Prior
from skcompo._density.reading import UserTable
from skcompo._utils.typing import Floats, Table
from skcompo._utils.zeros import replace_zeros


class LogitNormalCompositional(CompositionalDensity):
    """A Gaussian on the log-ratios of a composition, with a penalised network.

    It is the classical model, and the limit of :class:`CompositionalMaxEnt` as its power falls to
    0. The two take the same tables, and their scores are on one scale.

    Parameters
    ----------
    {penalty}
    {table}
    {solver}

    Attributes
    ----------
    location_ : ndarray of shape (n_parts,)
        Mean of the centred log-ratios, at the mean of any covariates.
    covariance_ : ndarray of shape (n_parts, n_parts)
        Their regularised covariance. Its rows sum to 0.
    interactions_ : ndarray of shape (n_parts, n_parts)
        The curvature of trading one log-share against another: the counterpart of the max-ent K.
    {attributes}

    References
    ----------
    Aitchison and Shen (1980). Logistic-normal distributions: some properties and uses.
    Biometrika 67:261.

    Examples
    --------
    >>> import numpy as np
    >>> from skcompo import LogitNormalCompositional
    >>> amounts = np.random.default_rng(0).lognormal([0, 1, 2, 3], size=(5000, 4))
    >>> LogitNormalCompositional().fit(amounts).location_.round(1)
    array([-1.5, -0.5,  0.5,  1.5])
    """

    __doc__ = (__doc__ or "").format(**SHARED_DOCS)
    __module__ = "skcompo"

    def __init__(
        self,
        alpha: float | str = "auto",
        *,
        l1_ratio: float = 0.0,
        counts: bool | str = "auto",
        detection_limit: Any = "auto",
        nan_policy: str = "raise",
        covariates: Any = None,
        blocks: Any = None,
        tol: float = 1e-6,
        max_iter: int = 1000,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.counts = counts
        self.detection_limit = detection_limit
        self.nan_policy = nan_policy
        self.covariates = covariates
        self.blocks = blocks
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _choose_power(self, table: ObservedTable) -> float:
        return 0.0

    def _fitted_power(self) -> float:
        return 0.0

    def _fit_density(self, table: UserTable, model: AmountModel) -> bool:
        network, weights, membership = model.network, model.level_weights, model.table.membership
        self.location_ = without_levels(model.coef[0], weights, membership)
        self.covariance_ = network.ratio_covariance(weights).dense
        self._precision, self._log_constant = (
            network.ratio_precision().dense,
            network.log_normaliser(),
        )
        self._root = np.linalg.cholesky(network.correlation.to_dense())
        self._root *= network.sd[:, None]
        self.interactions_ = interactions_of(self._precision)
        self.__dict__.pop("zero_replacement_", None)
        return True

    def _read_new_table(
        self, X: Table, sample_weight: ArrayLike | None = None
    ) -> tuple[UserTable, ObservedTable]:
        table, observed = super()._read_new_table(X, sample_weight)
        # A model saved by 0.1.0 is a model of replaced rows.
        if hasattr(self, "zero_replacement_"):
            shares = replace_zeros(observed.entries.values, self.zero_replacement_)
            observed = replace(observed, entries=Entries.exact(shares))
        return table, observed

    def _typical_logs(self) -> Floats:
        return self.location_

    def _prior(self) -> Prior:
        membership, slope = self._reader.membership, np.zeros_like(self.location_)
        precision = StructuredMatrix.of(self._precision)
        return Prior(0.0, membership, even_weights(membership), precision, slope)

    def _log_normaliser(self) -> float:
        return self._log_constant

    def _deviation_moments(self) -> tuple[Floats, Floats]:
        return np.zeros_like(self.location_), self.covariance_

    def _log_density(self, shares: Floats, effects: Floats | None) -> Floats:
        x = np.log(shares)
        log_products = np.einsum("ij->i", x)
        x -= self.location_ if effects is None else self.location_ + effects
        x -= np.einsum("ij->i", x)[:, None] / x.shape[1]  # A large level would cost digits.
        return -0.5 * np.vecdot(x @ self._precision, x) - self._log_constant - log_products

    def _sample(self, n_samples: int, rng: np.random.Generator) -> Floats:
        normals = rng.standard_normal((n_samples, self._root.shape[1]))
        return softmax(self.location_ + normals @ self._root.T, axis=1)
