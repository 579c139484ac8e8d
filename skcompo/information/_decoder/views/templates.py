"""A view that learns the shape of the response to each input from cells that are out of step."""

from typing import Any, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import gaussian_filter1d

from skcompo._utils.typing import Floats, Table
from skcompo.information._chunks import map_chunks
from skcompo.information._decoder.views.base import LikelihoodView, TrackView
from skcompo.information._decoder.views.gaussian import shrink_eigenvalues

# The work grows with the square of the frames, so longer tracks are averaged down to this many.
_MAX_FRAMES = 64
# An average of this many cells is already far less noisy than any one cell.
_MOST_CELLS_FOR_A_TEMPLATE = 300
# Further rounds of EM sharpen the templates, but add hardly any information.
_N_ROUNDS = 7
# Tracks are smoothed over this many frames to find their steepest rise, the first alignment.
_RISE_SMOOTHING = 1.5
# A pseudo-count of flat tracks. It shrinks a template's ends, which few cells reach, towards 0.
_PRIOR_CELLS = 2.0
# The probabilities of the shifts are smoothed over this many frames, since each has few cells.
_SHIFT_SMOOTHING = 1.0
# The share of probability spread over all shifts, so that none is ruled out.
_UNIFORM_SHARE = 0.05
# The least noise variance, as a share of a marker's, which keeps noiseless tracks finite.
_LEAST_VARIANCE = 1e-4


class ShiftedTemplates(LikelihoodView, TrackView):
    """A view that gives each input one curve, which every cell shows with a delay of its own.

    The curves, the distribution of the delays, the share of cells that do not respond at all and
    the covariance of the noise are learnt together by EM. All markers of a cell share its delay,
    and each has a level and a drift of its own. The view finds codes in the shape of an event or a
    wave: the gap between two pulses, their order, a duty cycle, or a delay between markers.

    Attributes
    ----------
    classes_ : ndarray of shape (n_inputs,)
        The inputs, in the order of the output's columns.
    templates_ : ndarray of shape (n_inputs, n_markers, n_positions)
        The curves, about twice as long as a track, in SDs of each marker.

    References
    ----------
    Frey and Jojic (2003). Transformation-invariant clustering using the EM algorithm. IEEE
    Transactions on Pattern Analysis and Machine Intelligence 25, 1-17.

    Examples
    --------
    >>> from skcompo.datasets import make_dose_response
    >>> cells = make_dose_response(100, family="oscillation", random_state=0)
    >>> ShiftedTemplates().fit(cells.data, cells.target).templates_.shape
    (4, 1, 64)
    """

    __module__ = "skcompo.information"

    def fit(self, X: Table, y: Any = None) -> Self:
        """Learn the templates from X (n_cells, n_times, n_markers) and the input y of each cell."""
        members = self._read_labels(y)
        n_cells = min(self._counts.max(), _MOST_CELLS_FOR_A_TEMPLATE)
        # Every input gets as many cells, evenly spaced. One that has fewer repeats them.
        rows = np.concatenate([own[np.arange(n_cells) * len(own) // n_cells] for own in members])
        sample = self._as_array(X)[rows]
        super().fit(sample)
        tracks = self._centred_tracks(sample)
        n_markers, n_times, _ = tracks.shape
        n_shifts = n_times // 2 * 2 + 1
        by_input = tracks.reshape(n_markers * n_times, len(members), n_cells).swapaxes(0, 1)
        by_input = np.ascontiguousarray(by_input)
        by_marker = by_input.reshape(len(members), n_markers, n_times, n_cells)
        scatters = (by_marker @ by_marker.mT).astype(np.float64)

        slopes = gaussian_filter1d(tracks.sum(axis=0), _RISE_SMOOTHING, axis=0, order=1)
        first_shifts = (n_times - 1 - slopes.argmax(axis=0)).reshape(len(members), 1, n_cells)
        posteriors = (first_shifts == np.arange(n_shifts + 1)[:, None]).astype(tracks.dtype)
        self.templates_ = np.zeros((len(members), n_markers, n_times + n_shifts - 1))
        for round_number in range(_N_ROUNDS):
            if round_number:
                posteriors = self._log_joint(by_input)
                posteriors -= posteriors.max(axis=1, keepdims=True)
                np.exp(posteriors, out=posteriors)
                posteriors /= posteriors.sum(axis=1, keepdims=True)
            self._m_step(posteriors.sum(axis=2), posteriors @ by_input.mT, scatters)
        return self

    def transform(self, X: Table) -> Floats:
        """The log-likelihood of each input, up to a constant for each cell: (n_cells, n_inputs)."""
        tracks = self._centred_tracks(X)
        squares = np.einsum("ijk,ijk->k", self._precisions.astype(tracks.dtype) @ tracks, tracks)
        tracks = tracks.reshape(-1, tracks.shape[2])

        def sum_over_shifts(chunk: slice) -> Floats:
            log_joint = self._log_joint(tracks[:, chunk])
            top = log_joint.max(axis=1)
            log_joint -= top[:, None]
            return np.asarray(top + np.log(np.exp(log_joint, out=log_joint).sum(axis=1)))

        sums = np.hstack(map_chunks(sum_over_shifts, tracks.shape[1], self._log_priors.size))
        variances = self._variances[:, None]
        return (sums - (squares / variances + len(tracks) * np.log(variances)) / 2).T

    def _centred_tracks(self, X: Table) -> Floats:
        """Tracks of shape (n_markers, n_frames, n_cells), each less its own mean."""
        tracks = self._standard_tracks(X)
        n_markers, n_times, n_cells = tracks.shape
        if (width := -(-n_times // _MAX_FRAMES)) > 1:
            whole = tracks[:, : n_times // width * width]
            tracks = whole.reshape(n_markers, -1, width, n_cells).mean(axis=2)
        return np.asarray(tracks - tracks.mean(axis=1, keepdims=True))

    def _windows(self, n_shifts: int) -> Floats:
        """The expected centred track at each shift, and last that of a non-responder, all 0.

        The shape is (n_inputs, n_shifts + 1, n_markers * n_frames).
        """
        windows = sliding_window_view(self.templates_, n_shifts, axis=2).transpose(0, 3, 1, 2)
        centred = np.zeros((len(windows), n_shifts + 1, *windows.shape[2:]))
        np.subtract(windows, windows.mean(axis=3, keepdims=True), out=centred[:, :-1])
        return centred.reshape(len(windows), n_shifts + 1, -1)

    def _log_joint(self, tracks: Floats) -> Floats:
        """E-step: log p(shift, track | input), without the terms that every shift shares.

        ``tracks`` has a column for each cell, and gives (n_inputs, n_shifts + 1, n_cells).
        """
        windows = self._windows(self._log_priors.shape[1] - 1)
        by_marker = windows.reshape(-1, *self._precisions.shape[:2]).swapaxes(0, 1)
        scaled = (by_marker @ self._precisions).swapaxes(0, 1).reshape(windows.shape)
        scaled /= self._variances[:, None, None]
        log_joint = scaled.astype(tracks.dtype) @ tracks
        offsets = self._log_priors - np.vecdot(scaled, windows) / 2
        log_joint += offsets[..., None].astype(tracks.dtype)
        return np.asarray(log_joint)

    def _m_step(self, counts: Floats, sums: Floats, scatters: Floats) -> None:
        """Update the templates, the probabilities of the shifts and the noise.

        Parameters
        ----------
        counts : ndarray of shape (n_inputs, n_shifts + 1)
            The expected number of cells at each shift, and last of those that do not respond.
        sums : ndarray of shape (n_inputs, n_shifts + 1, n_markers * n_frames)
            The sum of their tracks.
        scatters : ndarray of shape (n_inputs, n_markers, n_frames, n_frames)
            The sums of squares and products of all of each input's tracks.
        """
        (n_inputs, n_markers, length), n_shifts = self.templates_.shape, counts.shape[1] - 1
        n_frames = length - n_shifts + 1
        # Residuals are averaged, not tracks, because centring shifts each window differently.
        residuals = (sums - counts[..., None] * self._windows(n_shifts))[:, :-1]
        # Frame t of marker k at shift s lies at position s + t of that marker's template.
        curves = np.arange(n_inputs * n_markers).reshape(n_inputs, 1, n_markers, 1)
        positions = curves * length + np.arange(n_shifts)[:, None, None] + np.arange(n_frames)
        totals = np.bincount(positions.ravel(), residuals.ravel()).reshape(self.templates_.shape)
        lags = np.arange(length) - np.arange(n_shifts)[:, None]
        coverage = (counts[:, :-1] @ ((lags >= 0) & (lags < n_frames)))[:, None]
        self.templates_ = (self.templates_ * coverage + totals) / (coverage + _PRIOR_CELLS)

        windows, n_cells = self._windows(n_shifts), counts[0].sum()
        left, right = (
            each.reshape(n_inputs, -1, n_markers, n_frames).swapaxes(1, 2)
            for each in (windows, sums - counts[..., None] * windows / 2)
        )
        explained = left.mT @ right
        self._fit_noise((scatters - explained - explained.mT) / n_cells, n_cells)
        shares = counts / n_cells
        shares[:, :-1] = gaussian_filter1d(shares[:, :-1], _SHIFT_SMOOTHING, axis=1)
        self._log_priors = np.log((1 - _UNIFORM_SHARE) * shares + _UNIFORM_SHARE / (n_shifts + 1))

    def _fit_noise(self, covariances: Floats, n_cells: float) -> None:
        """Give each marker one covariance over time, which each input scales by its own variance.

        ``covariances`` (n_inputs, n_markers, n_frames, n_frames) are those of the residuals, from
        ``n_cells`` an input. A slow drift shows as a few large eigenvalues, and is then discounted.
        """
        eigenvalues, axes = np.linalg.eigh(covariances.mean(axis=0))
        # The smallest is 0, because the tracks are centred.
        eigenvalues, axes = eigenvalues[:, 1:], axes[..., 1:]
        counts = np.full(len(eigenvalues), n_cells * len(covariances))
        eigenvalues = np.maximum(shrink_eigenvalues(eigenvalues, counts), _LEAST_VARIANCE)
        self._precisions = axes / eigenvalues[:, None] @ axes.mT
        variances = np.einsum("xmij,mij->x", covariances, self._precisions) / eigenvalues.size
        self._variances = np.maximum(variances, _LEAST_VARIANCE)
