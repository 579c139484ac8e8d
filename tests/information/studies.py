"""Small simulated studies that several test files use."""

import numpy as np


def shifted(n_cells=60, n_inputs=3, n_columns=2, shift=1.0, seed=0):
    """Unit normals whose first column moves with the input."""
    y = np.repeat(np.arange(n_inputs), n_cells)
    X = np.random.default_rng(seed).normal(size=(len(y), n_columns))
    X[:, 0] += shift * y
    return X, y


def wells(n_wells=6, n_cells=30, n_inputs=3, n_columns=3, shift=0.0, seed=0):
    """Each well has one input and an offset of its own."""
    X, y = shifted(n_wells * n_cells, n_inputs, n_columns, shift, seed)
    groups = np.arange(len(y)) // n_cells
    offsets = np.random.default_rng(seed + 1000).normal(size=(groups.max() + 1, n_columns))
    return X + offsets[groups], y, groups
