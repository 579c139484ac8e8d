"""Scaling columns, and expanding them into smooth features. Nothing here sees the labels."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from skcompo._utils.storage import stored_record
from skcompo._utils.typing import Booleans, Floats

# A view tries to keep below this many features, since the cost of their PCA grows with its cube.
MAX_FEATURES = 480

# A normal score is the standard normal quantile of a value's rank. Scores are clipped at this size,
# and interpolated between the quantiles at these levels, whose scores are 0.05 apart.
_MAX_NORMAL_SCORE = 3.5
_KNOT_LEVELS = ndtr(np.linspace(-_MAX_NORMAL_SCORE, _MAX_NORMAL_SCORE, 141))
# Cosines are taken of a blend of the rank, with this share, and the normal score. Ranks alone
# would leave the tails without detail.
_RANK_SHARE = 0.3
# The amplitudes of the first cosine ("wave") and of a product, where a standardised column has 1.
# Under a ridge, a smaller amplitude is a stronger penalty.
_WAVE_AMPLITUDE, _PRODUCT_AMPLITUDE = 2.0, 0.2
# The axes of the normal scores are found from at most about this many cells.
_MOST_CELLS_FOR_AXES = 100_000
# A row counts as constant if its SD is below this share of its largest absolute value.
_ROUNDING = 1e-14
# Values below this quantile may be 0 or negative, and the rest still have their logarithms taken.
_LOWEST_LOGGED_QUANTILE = 0.01
# Logarithms are taken if a log-normal fits better than a normal by this many nats in all, which
# normal values hardly ever reach by chance.
_MIN_LOG_NORMAL_GAIN = 10.0
# That is decided from at most about this many values.
_MOST_VALUES_TO_JUDGE = 2000


@stored_record("standardisation")
@dataclass(frozen=True)
class Standardisation:
    """The mean and SD of each row of a table. A constant row has an SD of inf, and becomes 0."""

    centre: Floats
    scale: Floats

    @classmethod
    def fit(cls, rows: Floats) -> "Standardisation":
        size = np.maximum(np.maximum(rows.max(axis=1), -rows.min(axis=1)), 1e-300, dtype=np.float64)
        shrunk = np.divide(rows, size[:, None], order="C")  # So that squares cannot overflow.
        centre = shrunk.mean(axis=1)
        shrunk -= centre[:, None]
        spread = np.sqrt(np.vecdot(shrunk, shrunk) / rows.shape[1])
        noise = max(_ROUNDING, 10 * float(np.finfo(rows.dtype).eps))
        varies = (spread > noise) & (spread * size > np.finfo(rows.dtype).tiny)
        return cls(centre * size, np.where(varies, spread * size, np.inf))

    def apply(self, rows: Floats) -> Floats:
        standard = np.subtract(rows, self.centre[:, None].astype(rows.dtype), order="C")
        standard /= self.scale[:, None].astype(rows.dtype)
        return standard


@stored_record("log scale")
@dataclass(frozen=True)
class LogScale:
    """Logarithms for those rows of a table that are positive and nearer log-normal than normal.

    Brightness and expression levels multiply, and a logarithm turns such a factor into a shift.
    The test is that of Box and Cox (1964), between their powers 0 and 1. Before its logarithm is
    taken, a row is clipped from below at its entry of ``floors``.
    """

    is_logged: Booleans
    floors: Floats

    @classmethod
    def fit(cls, rows: Floats) -> "LogScale":
        # "| 1" makes the stride odd, and so less likely to sample the same frames of every track.
        sample = np.sort(rows[:, :: rows.shape[1] // _MOST_VALUES_TO_JUDGE | 1], axis=1)
        n_values = sample.shape[1]
        floors = sample[:, int(_LOWEST_LOGGED_QUANTILE * n_values)] / 2
        is_logged = (floors > 0) & (sample[:, -1] > sample[:, 0])
        positive = np.maximum(sample[is_logged], floors[is_logged, None])
        positive /= positive[:, -1:]
        logs = np.log(positive + 1e-300)
        # The log-likelihood per value of a log-normal, less that of a normal.
        gains = np.log(positive.std(axis=1) / logs.std(axis=1)) - logs.mean(axis=1)
        is_logged[is_logged] = n_values * gains > _MIN_LOG_NORMAL_GAIN
        return cls(is_logged, floors)

    def apply(self, rows: Floats) -> Floats:
        if not self.is_logged.any():
            return rows
        result = np.array(rows, order="C")
        logs = np.log(np.maximum(result[self.is_logged], self.floors[self.is_logged, None]))
        result[self.is_logged] = logs
        return result


@stored_record("column expansion")
@dataclass(frozen=True)
class ColumnExpansion:
    """Standardised columns, then cosines of their ranks, then products of their principal axes.

    Attributes
    ----------
    standardisation : Standardisation
    knots, scores : list of ndarray
        Quantiles of each column, and the normal scores of their ranks. Empty without cosines.
    n_waves : int
        The number of cosines of each column.
    axes : ndarray of shape (n_axes, n_columns)
        The leading principal axes of the normal scores, scaled to give a variance of 1.
    """

    standardisation: Standardisation
    knots: list[Floats]
    scores: list[Floats]
    n_waves: int
    axes: Floats

    @classmethod
    def fit(cls, X: Floats, n_waves: int, n_axes: int = 0) -> "ColumnExpansion":
        """``X`` has the shape (n_cells, n_columns), as in ``transform``."""
        columns = np.ascontiguousarray(X.T)
        ranks = [_knots_and_scores(column) for column in columns] if n_waves else []
        knots, scores = [rank[0] for rank in ranks], [rank[1] for rank in ranks]
        no_axes = np.empty((0, len(columns)))
        expansion = cls(Standardisation.fit(columns), knots, scores, n_waves, no_axes)
        if n_axes == 0:
            return expansion
        normal = expansion._normal_scores(columns[:, :: len(X) // _MOST_CELLS_FOR_AXES + 1])
        squares, axes = principal_axes(normal - normal.mean(axis=1, keepdims=True))
        return replace(expansion, axes=(axes * np.sqrt(normal.shape[1] / squares)).T[:n_axes])

    def transform(self, X: Floats) -> Floats:
        """Shape (n_cells, n_features), with each kind of feature for all the columns in turn."""
        standard = self.standardisation.apply(X.T)
        if not self.n_waves:
            return standard.T
        n_columns, (a, b) = len(standard), np.triu_indices(len(self.axes))
        features = np.empty((n_columns * (1 + self.n_waves) + len(a), len(X)))
        features[:n_columns] = standard
        normal = self._normal_scores(np.ascontiguousarray(X.T))
        rescaled = normal / (2 * _MAX_NORMAL_SCORE) + 0.5
        position = _RANK_SHARE * ndtr(normal) + (1 - _RANK_SHARE) * rescaled
        # A ridge on cosines with falling amplitudes acts as a smoothing spline.
        wave = np.cos(np.pi * position)
        previous, doubled = np.ones_like(wave), 2 * wave
        for k in range(1, self.n_waves + 1):
            np.multiply(
                wave, _WAVE_AMPLITUDE / k**2, out=features[k * n_columns : (k + 1) * n_columns]
            )
            if k < self.n_waves:  # cos((k + 1) t) = 2 cos(t) cos(k t) - cos((k - 1) t)
                previous, wave = wave, doubled * wave - previous
        if len(a):
            components = self.axes @ normal
            # These weights make the penalty indifferent to a rotation of the axes.
            weights = _PRODUCT_AMPLITUDE * np.where(a == b, np.sqrt(0.5), 1.0)
            np.multiply(components[a], components[b] * weights[:, None], out=features[-len(a) :])
        return features.T

    def _normal_scores(self, columns: Floats) -> Floats:
        triples = zip(columns, self.knots, self.scores, strict=True)
        return np.array([np.interp(*triple) for triple in triples])


def principal_axes(centred: Floats) -> tuple[Floats, Floats]:
    """PCA of a centred table of shape (n_features, n_cells).

    Returns each component's sum of squares, falling, and the axes, of shape (n_features, n_axes).
    With more features than cells, it decomposes the smaller Gram matrix of the cells.
    """
    if len(centred) <= centred.shape[1]:
        return significant_axes(centred @ centred.T, centred.dtype)
    squares, cell_axes = significant_axes(centred.T @ centred, centred.dtype)
    return squares, centred @ cell_axes / np.sqrt(squares)


def significant_axes(scatter: Floats, dtype: Any) -> tuple[Floats, Floats]:
    """Eigenvalues, falling, and eigenvectors as columns, without those that are only rounding.

    ``dtype`` is the precision in which ``scatter`` was computed.
    """
    squares, axes = np.linalg.eigh(scatter.astype(np.float64, copy=False))
    noise = max(1e-13, 4 * float(np.finfo(dtype).eps)) * max(squares[-1], 1.0)
    kept = np.flatnonzero(squares > noise)[::-1]
    return squares[kept], axes[:, kept]


def _knots_and_scores(column: Floats) -> tuple[Floats, Floats]:
    """Quantiles of a column and the normal scores of their ranks. Ties share the middle rank."""
    ordered = np.sort(column)
    knots = np.unique(ordered[(_KNOT_LEVELS * len(ordered)).astype(int)])
    ranks = np.searchsorted(ordered, knots, "left") + np.searchsorted(ordered, knots, "right")
    scores = ndtri(ranks / (2 * len(ordered)))
    return knots, np.clip(scores, -_MAX_NORMAL_SCORE, _MAX_NORMAL_SCORE)
