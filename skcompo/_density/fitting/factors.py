"""A ridge that keeps only the leading factors of the correlations, for E-steps on a wide table.

With more parts than rows, the weak eigenvectors of a correlation matrix are mostly noise. An E-step
that leaves them out costs no N³, and does not fill in each row from that row's own noise.

References
----------
Tipping and Bishop (1999). Probabilistic principal component analysis. J R Stat Soc B 61:611.
"""

import numpy as np

from skcompo._density.family.linalg import canonical_order
from skcompo._density.family.structured import StructuredMatrix
from skcompo._density.fitting.gaussian import Moments, Network
from skcompo._utils.typing import Floats

# More than the habitats or gradients of most studies. Spare factors get small loadings.
_N_FACTORS = 40
# With fewer parts the whole matrix is quick enough, and the factors are a large share of it.
_FEWEST_PARTS = 400
# Steps of subspace iteration in each M-step. Few are needed, since it starts from the last factors.
_SUBSPACE_STEPS = 2


def is_wide(moments: Moments) -> bool:
    return len(moments.covariance) > max(moments.n_rows, _FEWEST_PARTS)


def fit_factors(
    moments: Moments, sd: Floats, correlation: Floats, ridge: float, start: Network | None
) -> Network:
    """Approximate the correlations R by ``L L'`` plus a diagonal, shrunk by ``1 / (1 + ridge)``.

    The loadings L come from subspace iteration on ``R - I``.

    Parameters
    ----------
    moments : Moments
    sd, correlation : ndarray of shapes (n_parts,) and (n_parts, n_parts)
        Of the amounts, from ``complete_covariance``.
    ridge : float
    start : Network or None
        The last round's network, whose loadings start the iteration.
    """
    if start is not None and start.correlation.left.size:
        directions = start.correlation.left
    else:
        directions = correlation[:, canonical_order(-moments.reliability, sd)[:_N_FACTORS]]
    for _ in range(_SUBSPACE_STEPS):
        basis = np.linalg.qr(directions)[0]
        image = correlation @ basis
        directions = image - basis
    # Nyström's form never explains more than a part's variance, however rough the basis is.
    values, axes = np.linalg.eigh(basis.T @ image)
    values = np.maximum(values, 1 + 1e-6)
    loadings = image @ axes * np.sqrt((values - 1) / values**2 / (1 + ridge))

    fitted = StructuredMatrix.identity(len(sd)).plus(loadings, loadings)
    fitted = fitted.plus_diagonal(-np.vecdot(loadings, loadings))
    precision = fitted.inverse(np.zeros(len(sd)))[0]
    deficit = 1 - np.vecdot(precision.to_dense(), correlation)
    return Network(moments.membership, sd, precision, fitted, deficit)
