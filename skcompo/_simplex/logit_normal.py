"""The logit-normal density: a Gaussian on log-ratios."""

import numpy as np
from scipy.special import softmax

from skcompo._simplex.base import CompositionalDensity
from skcompo._simplex.exponent import interactions_of
from skcompo._simplex.precision import Precision, fit_precision
from skcompo._simplex.scatter import Scatter, floor_log_ratios, log_ratio_scatter
from skcompo._typing import Floats
from skcompo._zeros import learn_replacement, replace_zeros


class LogitNormalCompositional(CompositionalDensity):
    """A Gaussian on the log-ratios of a composition, with a penalised network.

    It is the classical model, and the better one for long-tailed amounts. Its scores are on the
    same scale as those of :class:`CompositionalMaxEnt`, so a search can choose between the two.

    Parameters
    ----------
    alpha : float or "auto", default="auto"
        Strength of the penalty on ``couplings_``. "auto" sets it from the table's shape.
    l1_ratio : float, default=0.0
        Share of the penalty that is L1. Above 0, weak couplings are exactly zero.
    zero_replacement : float or "auto", default="auto"
        The share that a zero is given, in ``fit`` and in scoring; the row's other parts shrink
        to make room. "auto" is 0.65 times the smallest positive share seen in ``fit``.
        It moves the score by itself, so never tune it by ``score``.
    tol : float, default=1e-6
        Tolerance of the solver, in standard units.
    max_iter : int, default=1000
        Most iterations of the solver.

    Attributes
    ----------
    location_ : ndarray of shape (n_parts,)
        Mean of the centred log-ratios.
    covariance_ : ndarray of shape (n_parts, n_parts)
        Their regularised covariance. Its rows sum to 0.
    couplings_ : ndarray of shape (n_parts, n_parts)
        The network of direct links, without unit. Positive means that two parts rise together.
    interactions_ : ndarray of shape (n_parts, n_parts)
        The curvature of trading one log-share against another: the counterpart of the max-ent K.
    mean_ : ndarray of shape (n_parts,)
        Mean share of each part in the data.
    alpha_ : float
        The penalty used.
    zero_replacement_ : float
        The share given to zeros.
    n_iter_ : int
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_parts,)
        Only for a table whose column labels are all text.

    Examples
    --------
    >>> import numpy as np
    >>> from skcompo import LogitNormalCompositional
    >>> amounts = np.random.default_rng(0).lognormal([0, 1, 2, 3], size=(5000, 4))
    >>> LogitNormalCompositional().fit(amounts).location_.round(1)
    array([-1.5, -0.5,  0.5,  1.5])
    """

    _auto_ridge, _auto_lasso = 2.0, 1.0

    def __init__(
        self,
        alpha: float | str = "auto",
        *,
        l1_ratio: float = 0.0,
        zero_replacement: float | str = "auto",
        tol: float = 1e-6,
        max_iter: int = 1000,
    ) -> None:
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.zero_replacement = zero_replacement
        self.tol = tol
        self.max_iter = max_iter

    def _fit(self, shares: Floats, weights: Floats | None) -> bool:
        self.zero_replacement_ = learn_replacement(shares, self.zero_replacement)
        self.location_, gaussian = self._solve(shares, weights)
        self.covariance_ = gaussian.root @ gaussian.root.T
        self.interactions_ = interactions_of(gaussian.whitener.T @ gaussian.whitener)
        self.couplings_, self.n_iter_ = gaussian.couplings, gaussian.n_iter
        self.mean_ = np.average(shares, axis=0, weights=weights)
        self._gaussian = gaussian
        return gaussian.converged

    def _fit_network(self, shares: Floats, weights: Floats | None = None) -> tuple[Floats, bool]:
        gaussian = self._solve(shares, weights)[1]
        return gaussian.couplings, gaussian.converged

    def _floored_scatter(self, shares: Floats) -> Scatter:
        return self._scatters(shares, None)[1]

    def _scatters(self, shares: Floats, weights: Floats | None) -> tuple[Scatter, Scatter]:
        """Of the centred log-ratios, without and with floors."""
        setting = getattr(self, "zero_replacement_", None)
        replacement = setting or learn_replacement(shares, self.zero_replacement)
        log_shares = np.log(replace_zeros(shares, replacement))
        scatter = log_ratio_scatter(log_shares, weights)
        return scatter, floor_log_ratios(scatter, shares, log_shares, weights)

    def _solve(self, shares: Floats, weights: Floats | None) -> tuple[Floats, Precision]:
        scatter, floored = self._scatters(shares, weights)
        alpha = self._penalty(shares, weights)
        if alpha == 0 and scatter.is_singular(scale=10.0):
            self._refuse_unpenalised(shares)
        return scatter.mean, fit_precision(floored, alpha, self.l1_ratio, self.tol, self.max_iter)

    def _log_density(self, shares: Floats) -> Floats:
        log_shares = np.log(replace_zeros(shares, self.zero_replacement_))
        n_parts = shares.shape[1]
        totals = np.einsum("ij->i", log_shares)
        log_shares -= totals[:, None] / n_parts
        log_shares -= self.location_
        z = log_shares @ self._gaussian.whitener.T
        log_normal = -0.5 * (np.vecdot(z, z) + (n_parts - 1) * np.log(2 * np.pi))
        # From N - 1 centred log-ratios to N - 1 shares, volumes change by N times their product.
        return log_normal - self._gaussian.log_volume - np.log(n_parts) - totals

    def _sample(self, n_samples: int, rng: np.random.Generator) -> Floats:
        root = self._gaussian.root
        return softmax(self.location_ + rng.standard_normal((n_samples, root.shape[1])) @ root.T, 1)
