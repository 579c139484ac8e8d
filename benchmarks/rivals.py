"""Other tools' networks. Each function takes a table and returns its estimates along a path."""

import contextlib
import io
import warnings
from functools import cache
from importlib import import_module

import numpy as np
from scipy.interpolate import RegularGridInterpolator
from sklearn.covariance import graphical_lasso
from sklearn.linear_model import lasso_path
from sklearn.preprocessing import scale

from skcompo.preprocessing import CLR, ZeroReplacer

ALPHAS = np.geomspace(0.4, 0.025, 9)


@contextlib.contextmanager
def quietly():
    sink = io.StringIO()
    with (
        warnings.catch_warnings(),
        contextlib.redirect_stdout(sink),
        contextlib.redirect_stderr(sink),
    ):
        warnings.simplefilter("ignore")
        yield


def partial_correlations(precision):
    roots = np.sqrt(np.diag(precision))
    return -precision / np.outer(roots, roots)


def log_ratios(table):
    return scale(CLR().fit_transform(ZeroReplacer().fit_transform(table)))


def neighbourhood_paths(Z):
    """Each column's lasso on the others: ``[k, :, j]`` predicts column j at ``ALPHAS[k]``."""
    n_parts = Z.shape[1]
    paths = np.zeros((len(ALPHAS), n_parts, n_parts))
    for j in range(n_parts):
        others = np.arange(n_parts) != j
        paths[:, others, j] = lasso_path(Z[:, others], Z[:, j], alphas=ALPHAS)[1].T
    return paths


@quietly()
def neighbourhood_lasso(table):
    """SpiecEasi's default method."""
    paths = np.abs(neighbourhood_paths(log_ratios(table)))
    return np.maximum(paths, paths.transpose(0, 2, 1))


def graphical_lasso_path(correlation):
    for alpha in ALPHAS:
        with contextlib.suppress(FloatingPointError):  # It fails at weak penalties, if singular.
            yield partial_correlations(graphical_lasso(correlation, alpha)[1])


@quietly()
def clr_graphical_lasso(table):
    return list(graphical_lasso_path(np.corrcoef(log_ratios(table).T)))


@quietly()
def pln_fit(counts, penalty, design=None, blocks=None):
    """pyPLNmodels on one thread. Each block's log total is its offset."""
    import torch
    from pyPLNmodels import PlnNetwork

    torch.set_num_threads(1)
    same_block = np.equal.outer(blocks, blocks) if blocks else np.ones((counts.shape[1],) * 2)
    offsets = np.log(np.maximum(counts @ same_block, 1) / same_block.sum(axis=0))
    model = PlnNetwork(counts, penalty=penalty, exog=design, offsets=offsets)
    return partial_correlations(model.fit().precision.numpy())


def pln_network(counts, design=None, blocks=None):
    return [pln_fit(counts, penalty, design, blocks) for penalty in (0.3, 1, 3, 10, 30)]


@cache
def _latentcor():
    """It ships interpolators that an older SciPy pickled, so they are made again."""
    module = import_module("latentcor.latentcor")
    for name, value in vars(module).items():
        if isinstance(value, RegularGridInterpolator):
            saved = vars(value)
            vars(module)[name] = RegularGridInterpolator(
                saved["grid"], saved["values"], bounds_error=False, fill_value=None
            )
    return module.latentcor


@quietly()
def latent_correlations(table):
    """As in SPRING: the log-ratios of the detected parts, rank correlations, a graphical lasso."""
    seen = table > 0
    logs = np.log(np.where(seen, table, 1))
    logs -= logs.sum(axis=1, keepdims=True) / seen.sum(axis=1, keepdims=True)
    kinds = ["con" if column.all() else "tru" for column in seen.T]
    result = _latentcor()((logs - logs.min() + 1) * seen, tps=kinds)
    return list(graphical_lasso_path(np.asarray(result["R"], dtype=float)))
