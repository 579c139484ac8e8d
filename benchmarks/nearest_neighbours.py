"""The k-nearest-neighbour estimator of capacity, the usual rival to classifiers."""

import numpy as np
from scipy.optimize import minimize
from scipy.spatial import KDTree
from scipy.special import logsumexp, softmax


def knn_capacity(X, y, k=10):
    """Capacity in bits, from each input's density at each cell by its k-th nearest neighbour.

    Columns are standardised, and no cell counts as its own neighbour.
    """
    X = np.asarray(X, dtype=float)
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    _, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
    log_density = np.empty((len(X), len(counts)))
    for code, count in enumerate(counts):
        own = codes == code
        distances, _ = KDTree(X[own]).query(X, k=[k, k + 1])
        radius = np.maximum(np.where(own, distances[:, 1], distances[:, 0]), 1e-12)
        log_density[:, code] = -np.log(count - own) - X.shape[1] * np.log(radius)
    log_density -= log_density[np.arange(len(X)), codes][:, None]

    def loss(logits):
        p = softmax(logits)
        joint = log_density + logits - logsumexp(logits)
        mixture = logsumexp(joint, axis=1)
        weights = (p / counts)[codes]
        slope = np.bincount(codes, weights * mixture) + weights @ np.exp(joint - mixture[:, None])
        return weights @ mixture, slope - p * slope.sum()

    return -minimize(loss, np.zeros(len(counts)), jac=True, method="L-BFGS-B").fun / np.log(2)
