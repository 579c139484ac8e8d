"""What the built-in views share."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from skcompo._utils.storage import Stored
from skcompo._utils.typing import Floats, Integers, Table
from skcompo.information._bound import normalise
from skcompo.information._chunks import fast_precision
from skcompo.information._decoder.expansion import LogScale, Standardisation

# Standardised values are cut off here, so that no outlier among new cells can overflow a square.
MAX_STANDARD_VALUE = 1e4
# A marker's usual range leaves out this share of its values at each end. It is found from about
# this many values.
_UNUSUAL_SHARE, _MOST_VALUES_FOR_A_RANGE = 0.005, 10_000
# Both are shares of that range's width. A spike lies over _SPIKE_MARGIN outside the range, and its
# excess beyond that is compressed to ``unit * log(1 + excess / unit)``, with _SPIKE_UNIT as unit.
_SPIKE_MARGIN, _SPIKE_UNIT = 0.5, 0.02


class View(Stored, TransformerMixin, BaseEstimator):
    """A transformer of complete, numeric responses.

    The classifier reads two attributes of any view, and assumes the safe value if one is absent.
    ``uses_labels = False`` lets it fit the view once instead of in every fold, and
    ``scales_features = True`` stops it from standardising the features.
    """

    uses_labels: bool = False
    scales_features: ClassVar[bool] = False

    def _read(self, X: Table, *, reset: bool) -> Floats:
        values = self._as_array(X)
        if reset:
            self.n_features_in_, self._cell_shape = values.shape[1], values.shape[1:]
        elif not hasattr(self, "_cell_shape"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        elif values.shape[1:] != self._cell_shape:
            raise ValueError(
                f"{type(self).__name__} was fitted to cells of the shape {self._cell_shape}, and "
                f"these have the shape {values.shape[1:]}. Pass the same columns."
            )
        if not np.isfinite(values).all():
            raise ValueError(f"X has gaps (NaN or inf), which {type(self).__name__} cannot take.")
        return values

    def _as_array(self, X: Table) -> Floats:
        values = np.asarray(X, dtype=np.float64)
        if values.ndim != 2:
            raise ValueError(f"X must have the shape (n_cells, n_columns), not {values.shape}.")
        return values


class TrackView(View):
    """A view of tracks, of shape (n_cells, n_times, n_markers), with evenly spaced frames."""

    def fit(self, X: Table, y: Any = None) -> Self:
        """Learn the scale of each marker.

        Parameters
        ----------
        X : array of shape (n_cells, n_times, n_markers) or (n_cells, n_times)
        y : ignored
        """
        tracks = self._read(X, reset=True)
        by_marker = tracks.reshape(-1, tracks.shape[2]).T
        self._log_scale = LogScale.fit(by_marker)
        by_marker = self._log_scale.apply(by_marker)
        sample = by_marker[:, :: by_marker.shape[1] // _MOST_VALUES_FOR_A_RANGE | 1]
        self._usual_range = np.quantile(sample, [_UNUSUAL_SHARE, 1 - _UNUSUAL_SHARE], axis=1)
        self._standardisation = Standardisation.fit(self._shrink_spikes(by_marker))
        self._dtype = np.dtype(fast_precision(tracks.size))
        return self

    def _standard_tracks(self, X: Table) -> Floats:
        """The tracks on each marker's scale, with the shape (n_markers, n_times, n_cells)."""
        tracks = self._read(X, reset=False).T
        rows = self._shrink_spikes(self._log_scale.apply(tracks.reshape(len(tracks), -1)))
        rows = self._standardisation.apply(rows).clip(-MAX_STANDARD_VALUE, MAX_STANDARD_VALUE)
        return rows.astype(self._dtype, copy=False).reshape(tracks.shape)

    def _shrink_spikes(self, rows: Floats) -> Floats:
        """Compress the values that lie far outside a marker's usual range, keeping their order.

        A few errors of segmentation would otherwise outweigh whole tracks in every sum of squares.
        ``rows`` has shape (n_markers, n_values).
        """
        low, high = self._usual_range[..., None]
        margins = np.where(high > low, _SPIKE_MARGIN * (high - low), np.inf)
        kept = rows.clip(low - margins, high + margins)
        spikes = np.flatnonzero(kept != rows)
        excess = rows.flat[spikes] - kept.flat[spikes]
        units = _SPIKE_UNIT * (high - low).flat[spikes // rows.shape[1]]
        kept.flat[spikes] += np.sign(excess) * units * np.log1p(np.abs(excess) / units)
        return kept

    def _as_array(self, X: Table) -> Floats:
        tracks = np.asarray(X, dtype=np.float64)
        tracks = tracks[..., None] if tracks.ndim == 2 else tracks
        if tracks.ndim != 3 or tracks.shape[1] < 3:
            raise ValueError(
                "X must have the shape (n_cells, n_times, n_markers), with at least 3 times, not "
                f"{np.shape(X)}."
            )
        return tracks

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags


class LikelihoodView(View):
    """A view that models the responses to each input, and so needs no regression after it."""

    uses_labels = True

    def transform(self, X: Table) -> Floats:
        """The log-likelihood of each input, up to a constant for each cell: (n_cells, n_inputs)."""
        raise NotImplementedError

    def predict_proba(self, X: Table) -> Floats:
        """The probability of each input at its training frequency, by Bayes' rule."""
        return normalise(self.transform(X).T + np.log(self._counts)[:, None]).T

    def _read_labels(self, y: Any) -> list[Integers]:
        """Learn the inputs, and return the rows of each."""
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y, the input of each cell.")
        self.classes_, codes, self._counts = np.unique(y, return_inverse=True, return_counts=True)
        return np.split(np.argsort(codes, kind="stable"), np.cumsum(self._counts)[:-1])
