"""Views of tracks that do not depend on when an event happens, or on the phase of a wave."""

from itertools import count, takewhile
from numbers import Integral

import numpy as np
from scipy.fft import next_fast_len, rfft
from sklearn.utils import check_scalar

from skcompo._utils.typing import Floats, Table
from skcompo.information._decoder.expansion import MAX_FEATURES
from skcompo.information._decoder.views.base import TrackView

# The share of a track, at each end, over which it is faded out before its spectrum is taken.
_TAPERED_SHARE = 0.2
# The spectrum of a longer track is averaged into this many bands.
_MAX_FREQUENCIES = 128
# However many markers there are, a spectrum keeps this many bands.
_FEWEST_BANDS = 4
# An envelope is noisy, so only its slow changes can be learnt: this many cosines, and this many
# bands of its spectrum, down to a period of this many frames.
_ENVELOPE_COSINES, _ENVELOPE_FREQUENCIES, _SHORTEST_ENVELOPE_PERIOD = 7, 24, 6
# Keeps the covariances of a flat track finite.
_LEAST_SCALE = 1e-6
# The widest smoothing reaches over about this share of the track.
_WIDEST_SMOOTHING = 1 / 5


class Spectrum(TrackView):
    """A view of the amplitude spectrum of each marker, which finds frequencies at any phase.

    It is the spectrum of the changes from frame to frame, faded out at both ends, so that a slow
    drift does not leak into every frequency. Each marker's mean is a further feature.

    Examples
    --------
    >>> import numpy as np
    >>> waves = np.sin(np.arange(32) + np.linspace(0, 6, 50)[:, None])
    >>> np.unique(Spectrum().fit_transform(waves).argmax(axis=1))
    array([11])
    """

    __module__ = "skcompo.information"

    def transform(self, X: Table) -> Floats:
        """The features of X (n_cells, n_times, n_markers), with a row for each cell."""
        tracks = self._standard_tracks(X)
        n_markers, n_times, n_cells = tracks.shape
        from_end = np.minimum(np.arange(1, n_times), np.arange(n_times - 1, 0, -1)) / n_times
        taper = np.sin(np.pi / 2 * np.minimum(from_end / _TAPERED_SHARE, 1)) ** 2
        changes = np.diff(tracks, axis=1) * taper[:, None].astype(tracks.dtype)
        # Padding to twice the length keeps a peak from falling between two frequencies.
        amplitudes = np.abs(rfft(changes, next_fast_len(2 * n_times, real=True), axis=1))
        amplitudes = _merge_bands(amplitudes, min(_MAX_FREQUENCIES, MAX_FEATURES // n_markers))
        features = np.concatenate([tracks.mean(axis=1, keepdims=True), amplitudes], axis=1)
        return features.reshape(-1, n_cells).T


class Envelopes(TrackView):
    """A view of how the size of each marker's fluctuations changes over time.

    An envelope is the square of a track's distance from its own mean, or of its change from frame
    to frame. The features are each envelope's slow course, as a few cosines, and its amplitude
    spectrum. They find noise that starts or stops, bursts of it, and waves that swell and fade.

    Examples
    --------
    >>> import numpy as np
    >>> flicker = (-1.0) ** np.arange(24)
    >>> fading, swelling = flicker * np.linspace(1, 0, 24), flicker * np.linspace(0, 1, 24)
    >>> np.sign(Envelopes().fit_transform([fading, swelling])[:, 1])  # The first cosine.
    array([ 1., -1.])
    """

    __module__ = "skcompo.information"

    def transform(self, X: Table) -> Floats:
        """The features of X (n_cells, n_times, n_markers), with a row for each cell."""
        tracks = self._standard_tracks(X)
        n_markers, n_times, n_cells = tracks.shape
        n_bands = min(_ENVELOPE_FREQUENCIES, MAX_FEATURES // (4 * n_markers))
        features = []
        for fluctuations in (tracks - tracks.mean(axis=1, keepdims=True), np.diff(tracks, axis=1)):
            envelopes, length = fluctuations**2, next_fast_len(2 * n_times, real=True)
            means = envelopes.mean(axis=1, keepdims=True)
            spectrum = rfft(envelopes - means, length, axis=1)
            slow = spectrum[:, 1 : length // _SHORTEST_ENVELOPE_PERIOD + 1]
            features += [means, slow.real[:, :_ENVELOPE_COSINES], _merge_bands(abs(slow), n_bands)]
        return np.concatenate(features, axis=1).reshape(-1, n_cells).T


class LaggedCovariances(TrackView):
    """A view of how each marker varies with itself and with every other, over a range of lags.

    It finds memory within a marker, and correlations, delays and phase lags between markers. Each
    covariance is divided by the square root of the two SDs, which tames its long tail. The
    products of the markers' means are further features.

    Parameters
    ----------
    max_lag : int, default=30
        In frames. Lags also stay below half the track. Fewer lags can be learnt from fewer cells.

    Examples
    --------
    >>> import numpy as np
    >>> tracks = np.random.default_rng(0).normal(size=(50, 20, 2))
    >>> LaggedCovariances().fit_transform(tracks).shape  # 4 pairs, at 10 lags and in the mean.
    (50, 44)
    """

    __module__ = "skcompo.information"

    def __init__(self, max_lag: int = 30) -> None:
        self.max_lag = max_lag

    def transform(self, X: Table) -> Floats:
        """The features of X (n_cells, n_times, n_markers), with a row for each cell."""
        tracks = self._standard_tracks(X)
        n_markers, n_times, n_cells = tracks.shape
        check_scalar(self.max_lag, "max_lag", Integral, min_val=0)
        means = tracks.mean(axis=1)
        tracks -= means[:, None]
        scales = np.mean(tracks**2, axis=1) ** 0.25 + _LEAST_SCALE
        tracks /= scales[:, None]
        n_lags = max(min(n_times // 2, self.max_lag + 1, MAX_FEATURES // n_markers**2), 1)
        covariances = [
            np.einsum("atn,btn->abn", tracks[:, lag:], tracks[:, : n_times - lag]) / n_times
            for lag in range(n_lags)
        ]
        return np.reshape([*covariances, means[:, None] * means], (-1, n_cells)).T


class MultiscaleStatistics(TrackView):
    """A view of each marker's level, slope and curvature, summed up over time at several scales.

    The track is smoothed over 0, 1, 2, 4 and more frames. Each smoothing, and its first two
    differences, gives six statistics: its highest, lowest and mean value, its spread above and
    below that mean, and its mean distance from it. These find the height, width, number and
    lopsidedness of pulses, wherever they fall.

    Examples
    --------
    >>> import numpy as np
    >>> pulses = np.eye(20)[[8, 11]]
    >>> early, late = MultiscaleStatistics().fit_transform(pulses)
    >>> np.allclose(early, late, atol=0.02)
    True
    """

    __module__ = "skcompo.information"

    def transform(self, X: Table) -> Floats:
        """The features of X (n_cells, n_times, n_markers), with a row for each cell."""
        smooth = self._standard_tracks(X)
        _, n_times, n_cells = smooth.shape
        frames, features = np.arange(n_times), _statistics_of_differences(smooth)
        widths = (2**level for level in count())
        for width in takewhile(lambda each: each <= _WIDEST_SMOOTHING * n_times, widths):
            # The filter (1, 2, 1) with ever wider gaps, as in the "à trous" wavelet transform.
            before, after = (smooth.take(frames + step, 1, mode="clip") for step in (-width, width))
            smooth = (before + after) / 4 + smooth / 2
            features += _statistics_of_differences(smooth)
        return np.reshape(features, (-1, n_cells)).T


def _merge_bands(amplitudes: Floats, n_bands: int) -> Floats:
    """Spectra of shape (n_markers, n_frequencies, n_cells), in at most about this many bands."""
    n_bands = max(n_bands, _FEWEST_BANDS)
    if amplitudes.shape[1] <= n_bands:
        return amplitudes
    starts = np.arange(n_bands) * amplitudes.shape[1] // n_bands
    return np.sqrt(np.add.reduceat(amplitudes**2, starts, axis=1))


def _statistics_of_differences(tracks: Floats) -> list[Floats]:
    """Statistics of shape (n_markers, n_cells), of tracks and of their first two differences."""
    statistics = []
    for values in (tracks, slopes := np.diff(tracks, axis=1), np.diff(slopes, axis=1)):
        mean, n_times = values.mean(axis=1), values.shape[1]
        deviations = values - mean[:, None]
        above = deviations.clip(0, np.inf)
        statistics += [values.max(axis=1), values.min(axis=1), mean, 2 * above.mean(axis=1)]
        for part in (above, deviations - above):
            statistics.append(np.sqrt(np.einsum("mtn,mtn->mn", part, part) / n_times))
    return statistics
