"""Linear discriminant analysis with a ridge: a closed-form approximation to logistic regression.

It costs about as much as one step of the logistic solver. So it serves both to screen the views for
those that are worth fitting, and as the solver's starting point.

References
----------
Hastie, Buja and Tibshirani (1995). Penalized discriminant analysis. Annals of Statistics 23.
MacKay (1992). Bayesian interpolation. Neural Computation 4, 415-447.
"""

import numpy as np

from skcompo._utils.typing import Booleans, Floats

# Where features are not normal, the discriminant is overconfident, and the logistic solver would
# spend its first steps undoing that. So its slopes are shrunk by this factor.
_SLOPE_SHRINKAGE = 0.7


def fit_discriminant(
    design: Floats, squares: Floats, training: Booleans, sums: Floats, alpha: float
) -> Floats:
    """Each fold's coefficients, of shape (n_folds, n_classes, n_features).

    Parameters
    ----------
    design : ndarray of shape (n_features, n_cells)
        A row of 1, and then centred, uncorrelated features.
    squares : ndarray of shape (n_features - 1,)
        The sum of squares of each of those features.
    training : ndarray of shape (n_folds, n_cells)
        The cells that each fold is fitted to.
    sums : ndarray of shape (n_folds, n_classes, n_features)
        The sum of the design over each class's training cells.
    alpha : float
        The ridge penalty of the logistic regression that is approximated.
    """
    coef = np.empty_like(sums)
    n_classes = sums.shape[1]
    for fold, (is_training, own_sums) in enumerate(zip(training, sums, strict=True)):
        counts, means = own_sums[:, 0], own_sums[:, 1:] / own_sums[:, :1]
        # The within-class scatter of the training cells, plus the ridge. The scatter of all cells
        # is diagonal, so it is quickest to subtract the other cells and the class means from that.
        left_out = design[1:].compress(~is_training, axis=1)
        scatter = np.diag(squares + n_classes * alpha) - left_out @ left_out.T
        scatter -= own_sums[:, 1:].T @ means
        centre = counts @ means / counts.sum()
        slopes = _SLOPE_SHRINKAGE * counts.sum() * np.linalg.solve(scatter, (means - centre).T).T
        coef[fold, :, 0] = np.log(counts) - np.vecdot(slopes, means + centre) / 2
        coef[fold, :, 1:] = slopes
    return np.asarray(coef - coef.mean(axis=1, keepdims=True))


def likeliest_alpha(squares: Floats, sums: Floats, alphas: Floats) -> float:
    """The penalty among ``alphas`` with the highest marginal likelihood.

    A ridge is a normal prior on the slopes. Under it, the variance between the classes' means of a
    feature is inflated by a known factor, so the likelihood needs no fit. ``sums`` has the shape
    (n_classes, n_features), and the rest is as in ``fit_discriminant``.
    """
    counts, n_classes = sums[:, 0], len(sums)
    means = sums[:, 1:] / counts[:, None] - sums[:, 1:].sum(axis=0) / counts.sum()
    chi_squares = counts @ means**2 * counts.sum() / squares
    inflations = 1 + squares / (n_classes * alphas[:, None])
    deviances = ((n_classes - 1) * np.log(inflations) + chi_squares / inflations).sum(axis=1)
    return float(alphas[deviances.argmin()])
