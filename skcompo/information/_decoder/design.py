"""From the features of a view to the design matrix of its logistic regression."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from skcompo._utils.storage import stored_record
from skcompo._utils.typing import Floats
from skcompo.information._chunks import fast_precision, map_chunks, sum_chunks
from skcompo.information._decoder.expansion import (
    MAX_FEATURES,
    ColumnExpansion,
    Standardisation,
    principal_axes,
    significant_axes,
)

# The number of cosines in the spline of a side variable. Its effect is only a nuisance to be
# removed, so a coarse spline is enough.
_SIDE_WAVES = 4
# A view's features are computed, and their scales learnt, from this many cells at a time.
CELLS_AT_ONCE = 16_384


@stored_record("feature map")
@dataclass(frozen=True)
class FeatureMap:
    """A fitted view, and the steps that follow it. None of those is fitted to the labels.

    Attributes
    ----------
    view : transformer
    standardisation : Standardisation or None
        None if the view sets ``scales_features``, because its scales weight the ridge penalty.
    side : ColumnExpansion or None
        The features of the side variables, if the regression reads those.
    n_crossed : int
        How many of the view's first features are also multiplied by each side variable.
    """

    view: Any
    standardisation: Standardisation | None = None
    side: ColumnExpansion | None = None
    n_crossed: int = 0

    def features(self, responses: Floats, side: Floats) -> Floats:
        """Shape (n_features, n_cells), from what the view reads and the side columns."""
        return self.finish(_view_features(self.view, responses), side)

    def finish(self, features: Floats, side: Floats) -> Floats:
        """Standardise the view's features, and append the side variables' terms.

        Those are their main effects, and their interactions with the first ``n_crossed`` features.
        """
        if self.standardisation is not None:
            features = self.standardisation.apply(features)
        if self.side is None:
            return features
        main = self.side.transform(side).T
        crossed = main[: side.shape[1], None] * features[: self.n_crossed] / 2
        return np.concatenate([features, main, crossed.reshape(-1, len(side))])


@dataclass(frozen=True)
class DesignMatrix:
    """The principal components of every cell's features.

    Ridge regression is invariant to this rotation, which makes it much easier to precondition.

    Attributes
    ----------
    values : ndarray of shape (1 + n_axes, n_cells)
        A row of 1 for the intercept, and then the principal components by falling variance.
    squares : ndarray of shape (n_axes,)
        The sum of squares of each component.
    mean : ndarray of shape (n_features,)
    rotation : ndarray of shape (n_features, n_axes)
    feature_map : FeatureMap
    """

    values: Floats
    squares: Floats
    mean: Floats
    rotation: Floats
    feature_map: FeatureMap

    def without_features(self) -> "DesignMatrix":
        """The intercept alone."""
        return replace(
            self, values=self.values[:1], squares=self.squares[:0], rotation=self.rotation[:, :0]
        )


def build_design(
    view: Any, responses: Floats, side: Floats, n_classes: int, *, whiten: bool
) -> DesignMatrix | None:
    """The design matrix of a fitted view, or None if the view gives no features.

    Parameters
    ----------
    view : transformer
    responses : ndarray of shape (n_cells, ...)
        What the view reads.
    side : ndarray of shape (n_cells, n_side_columns)
        It has no columns if the regression is not to read the side variables.
    n_classes : int
    whiten : bool
        Scale the components to a variance of 1, which suits a regression without a penalty. Even
        the smallest components then matter, so they are found in double precision.
    """
    n_cells = len(responses)
    # The scales are learnt from one batch, which takes evenly spaced cells to be representative.
    n_batches = -(-n_cells // CELLS_AT_ONCE)
    first = _view_features(view, responses[::n_batches])
    if not len(first):
        return None
    feature_map = _fit_feature_map(view, first, side, responses[0].size)
    first = feature_map.finish(first, side[::n_batches])
    dtype = np.float64 if whiten else fast_precision(n_cells * (n_classes + 1 + len(first)))
    table = np.empty((1 + len(first), n_cells), dtype=dtype)
    table[0], features, mean = 1, table[1:], first.mean(axis=1, dtype=np.float64)
    np.subtract(first, mean.astype(first.dtype)[:, None], out=features[:, ::n_batches])
    if n_batches > 1:
        for start in range(0, n_cells, CELLS_AT_ONCE):
            rows = slice(start, start + CELLS_AT_ONCE)
            features[:, rows] = feature_map.features(responses[rows], side[rows]) - mean[:, None]
        remainder = features.mean(axis=1, dtype=np.float64)
        features -= remainder[:, None]
        mean += remainder

    if len(features) > n_cells:
        squares, rotation = principal_axes(features)
    else:
        (scatter,) = sum_chunks(
            lambda chunk: [features[:, chunk] @ features[:, chunk].T], n_cells, len(features) // 4
        )
        squares, rotation = significant_axes(scatter, dtype)
    if whiten:
        rotation, squares = rotation * np.sqrt(n_cells / squares), np.full(len(squares), n_cells)
    turn = rotation.T.astype(dtype)

    def rotate_in_place(chunk: slice) -> None:
        features[: len(turn), chunk] = turn @ features[:, chunk]

    map_chunks(rotate_in_place, n_cells, len(features))
    return DesignMatrix(table[: 1 + len(turn)], squares, mean, rotation, feature_map)


def _fit_feature_map(view: Any, features: Floats, side: Floats, n_columns: int) -> FeatureMap:
    is_scaled = getattr(view, "scales_features", False)
    feature_map = FeatureMap(view, None if is_scaled else Standardisation.fit(features))
    if not side.shape[1]:
        return feature_map
    n_waves = 0 if getattr(view, "basis", None) == "linear" else _SIDE_WAVES
    return replace(
        feature_map,
        side=ColumnExpansion.fit(side, n_waves),
        # If there would be too many interactions, only the first features, the coarsest, get them.
        n_crossed=max(MAX_FEATURES // side.shape[1], n_columns),
    )


def _view_features(view: Any, responses: Floats) -> Floats:
    """Whatever a transformer returns, as an array of shape (n_features, n_cells)."""
    output = view.transform(responses)
    output = np.asarray(output.toarray() if sparse.issparse(output) else output)
    if output.dtype.kind not in "biuf" or output.shape[:1] != (len(responses),):
        raise ValueError(
            f"The view {view!r} must return real numbers, with a row for each cell. For "
            f"{len(responses)} cells it returned the shape {output.shape}, of type {output.dtype}."
        )
    features = output.reshape(len(responses), -1).T
    if not np.isfinite(features).all():
        raise ValueError(
            f"The view {view!r} returned NaN or inf. Make it finite for every response, for "
            "example by adding a constant before taking a logarithm."
        )
    return features if features.dtype.kind == "f" else features.astype(np.float64)
