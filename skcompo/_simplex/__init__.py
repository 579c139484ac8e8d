"""Densities on the simplex: estimators on top, solvers beneath, Numba kernels at the bottom."""
