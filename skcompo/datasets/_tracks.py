"""A simulated live-imaging study, in the long form that tracking software writes."""

from functools import cache
from numbers import Integral, Real

import numpy as np
from scipy.special import logsumexp, softmax
from sklearn.utils import Bunch, check_scalar

from skcompo._utils.extras import import_extra
from skcompo._utils.fitting import make_generator
from skcompo._utils.typing import Floats, Integers, Seed

_MINUTES = np.arange(-20, 121, 4)
_DOSES = np.array([0, 1, 10, 100])
# For each dose: the share of cells that respond, and the minutes from one pulse to the next.
_RESPONDING = np.array([0.0, 0.7, 0.9, 0.95])
_PERIODS = np.array([1000, 1000, 44, 30])
# The first pulse of a responding cell peaks at one of these minutes.
_FIRST_PEAKS = np.arange(12.0, 45)
_PULSE_SD, _PULSE_HEIGHT = 4.0, 0.8
# The SDs of a well's baseline, of a cell's baseline within its well, and of each frame.
_WELL_SD, _CELL_SD, _FRAME_SD = 0.05, 0.15, 0.2


def make_tracks(
    n_wells: int = 5, n_cells: int = 40, *, lost_frames: float = 0.02, random_state: Seed = None
) -> Bunch:
    """Simulate tracks of a pulsing reporter as a long table, with the true capacity.

    Each well gets one of four doses at minute 0. A low dose makes some cells pulse once. Higher
    doses make more cells pulse again and again, and faster. Each cell starts in its own time, so
    the cells are out of step and their average hides the pulses. This needs pandas.

    Parameters
    ----------
    n_wells : int, default=5
        Wells for each dose.
    n_cells : int, default=40
        Cells in each well.
    lost_frames : float, default=0.02
        The chance that a cell is not found in a frame, which then has no row.
    random_state : int, Generator, RandomState or None, default=None
        Seeds the draw.

    Returns
    -------
    Bunch
        With these keys.

        - ``data``: a DataFrame with a row for each cell and frame, and the columns ``well``,
          ``dose``, ``cell``, ``time`` in minutes, and ``value``. Cells are numbered within wells.
        - ``capacity``: that of a track with no lost frame, in bits, good to about 0.01.

    Examples
    --------
    >>> study = make_tracks(random_state=0)
    >>> list(study.data), round(study.capacity, 1)
    (['well', 'dose', 'cell', 'time', 'value'], 1.5)
    """
    check_scalar(n_wells, "n_wells", Integral, min_val=1)
    check_scalar(n_cells, "n_cells", Integral, min_val=1)
    check_scalar(lost_frames, "lost_frames", Real, min_val=0, max_val=1, include_boundaries="left")
    pandas, generator = import_extra("pandas"), make_generator(random_state)
    wells = np.repeat(np.arange(len(_DOSES) * n_wells), n_cells)
    tracks = _draw_tracks(wells // n_wells, wells, generator)
    cells, frames = np.nonzero(generator.random(tracks.shape) >= lost_frames)
    names = np.array([f"{row}{k + 1}" for row in "ABCD" for k in range(n_wells)])
    columns = {
        "well": names[wells[cells]],
        "dose": _DOSES[wells[cells] // n_wells],
        "cell": cells % n_cells + 1,
        "time": _MINUTES[frames],
        "value": tracks[cells, frames],
    }
    return Bunch(data=pandas.DataFrame(columns), capacity=_true_capacity())


def _curves() -> tuple[Floats, Floats]:
    """Every noiseless response (n_doses, n_curves, n_times), and its chance. The first is none."""
    peaks = _FIRST_PEAKS[:, None] + _PERIODS[:, None, None] * np.arange(6)
    pulses = np.exp(-(((_MINUTES - peaks[..., None]) / _PULSE_SD) ** 2) / 2).sum(axis=2)
    curves = np.concatenate([0 * pulses[:, :1], _PULSE_HEIGHT * pulses], axis=1)
    each_peak = np.repeat(_RESPONDING[:, None] / len(_FIRST_PEAKS), len(_FIRST_PEAKS), axis=1)
    return curves, np.column_stack([1 - _RESPONDING, each_peak])


def _draw_tracks(codes: Integers, wells: Integers, generator: np.random.Generator) -> Floats:
    curves, chances = _curves()
    chosen = (generator.random((len(codes), 1)) > chances.cumsum(axis=1)[codes, :-1]).sum(axis=1)
    baselines = generator.normal(generator.normal(1, _WELL_SD, wells.max() + 1)[wells], _CELL_SD)
    return generator.normal(curves[codes, chosen] + baselines[:, None], _FRAME_SD)


@cache
def _true_capacity(n_draws: int = 8000) -> float:
    """By the Blahut-Arimoto iteration, on the exact likelihoods of cells from separate wells."""
    codes = np.repeat(np.arange(len(_DOSES)), n_draws)
    tracks = _draw_tracks(codes, np.arange(len(codes)), np.random.default_rng(0)) - 1
    curves, chances = _curves()
    covariance = _WELL_SD**2 + _CELL_SD**2 + _FRAME_SD**2 * np.eye(len(_MINUTES))
    filters = curves @ np.linalg.inv(covariance)
    exponents = filters @ tracks.T - np.vecdot(filters, curves)[..., None] / 2
    likelihoods = softmax(logsumexp(exponents, axis=1, b=chances[..., None]), axis=0)
    own, p = likelihoods[codes, np.arange(len(codes))], np.full(len(_DOSES), 1 / len(_DOSES))
    for _ in range(50):
        gains = p * np.exp(np.log(own / (p @ likelihoods)).reshape(len(p), -1).mean(axis=1))
        p = gains / gains.sum()
    return float(np.log2(gains.sum()))
