"""A view of how long a track stays high or low."""

from typing import Any, Self

import numpy as np

from skcompo._utils.typing import Floats, Table
from skcompo.information._decoder.views.base import TrackView

# A frame within about this many SDs of the threshold counts partly as high and partly as low.
_SOFTNESS = 0.25
# The thresholds are found from about this many values of each marker.
_MOST_VALUES_FOR_A_THRESHOLD = 10_000


class DwellTimes(TrackView):
    """A view of how long each marker stays high, and how long it stays low.

    It finds codes in the lengths of bursts and pauses, as of a gene that switches at random or of
    spikes that come more or less regularly. The threshold is the one that best splits the marker's
    values into two groups (Otsu's method). The features count the stretches of 1, 2, 3, 4, 6, 8,
    12... frames that lie wholly on one side of it, in the track as it is and lightly smoothed.

    Examples
    --------
    >>> import numpy as np
    >>> flicker, bursts = np.arange(16) % 2, np.arange(16) // 4 % 2
    >>> DwellTimes().fit_transform([flicker, bursts])[:, :4].round()  # High for 1 to 4 frames.
    array([[8., 0., 0., 0.],
           [8., 6., 4., 2.]])
    """

    __module__ = "skcompo.information"

    def fit(self, X: Table, y: Any = None) -> Self:
        """Learn each marker's scale and thresholds from X (n_cells, n_times, n_markers)."""
        super().fit(X)
        tracks = self._as_array(X)
        sample = tracks[:: tracks[..., 0].size // _MOST_VALUES_FOR_A_THRESHOLD + 1]
        series = self._raw_and_smoothed(sample)
        self._thresholds = _otsu_thresholds(series.reshape(len(series), -1))
        return self

    def transform(self, X: Table) -> Floats:
        """The features of X (n_cells, n_times, n_markers), with a row for each cell."""
        series = self._raw_and_smoothed(X)
        _, n_times, n_cells = series.shape
        series -= self._thresholds[:, None, None]
        high = (1 + np.tanh(series / _SOFTNESS)) / 2
        counts = []
        for stretches in (high, 1 - high):
            length = 1
            counts.append(stretches.sum(axis=1))
            while 4 * length <= n_times:
                # Two stretches of one length make up one of 1.5 times, and of twice, that length.
                for offset in [length // 2, length] if length > 1 else [length]:
                    longer = stretches[:, :-offset] * stretches[:, offset:]
                    counts.append(longer.sum(axis=1))
                stretches, length = longer, 2 * length
        return np.stack(counts, axis=1).reshape(-1, n_cells).T

    def _raw_and_smoothed(self, X: Table) -> Floats:
        """Shape (2 * n_markers, n_times, n_cells)."""
        tracks = self._standard_tracks(X)
        frames = np.arange(tracks.shape[1])
        before, after = (tracks.take(frames + step, 1, mode="clip") for step in (-1, 1))
        return np.concatenate([tracks, (before + after) / 4 + tracks / 2])


def _otsu_thresholds(rows: Floats) -> Floats:
    """For each row, the cut that leaves the most variance between its two sides."""
    ordered, n_values = np.sort(rows, axis=1), rows.shape[1]
    n_below = np.arange(1, n_values)
    sums = np.cumsum(ordered - ordered.mean(axis=1, keepdims=True), axis=1)[:, :-1]
    cuts, each = np.argmax(sums**2 / (n_below * (n_values - n_below)), axis=1), range(len(rows))
    return np.asarray((ordered[each, cuts] + ordered[each, cuts + 1]) / 2)
