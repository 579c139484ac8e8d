"""What the scored cells were decoded as: one by one, and summed up for each input."""

from collections.abc import Iterator

import numpy as np

from skcompo._utils.typing import Floats, Integers
from skcompo.information._bound import Calibration, ScoredCells, normalise


def posteriors_by_row(
    cells: ScoredCells, calibration: Calibration, rows: Integers, n_rows: int
) -> Floats:
    """The posteriors, of shape (n_rows, n_inputs), at the ``rows`` that the cells came from.

    A row that was scored several times gets their mean, and one that was not gets NaN.
    """
    counts = np.bincount(rows, minlength=n_rows)
    sums = [np.bincount(rows, own, n_rows) for own in normalise(calibration.logits(cells.scores))]
    return np.column_stack(sums) / np.where(counts > 0, counts, np.nan)[:, None]


def confusion_counts(cells: ScoredCells, calibration: Calibration) -> Integers:
    """The cells by true input (rows) and by most probable input (columns)."""
    m = len(cells.scores)
    *_, decoded = _best_so_far(cells, calibration, np.arange(m))
    return np.bincount(cells.codes * m + decoded, minlength=m * m).reshape(m, m)


def fractional_response(
    cells: ScoredCells, uniform: Calibration, order: Integers
) -> tuple[Floats, Floats]:
    """The fractional response analysis of Nienaltowski et al. (2021).

    The curve at a dose is the area under the highest of the response densities of the doses up to
    it. That equals the sum, over those doses, of the share of cells decoded correctly among them.

    Parameters
    ----------
    cells : ScoredCells
    uniform : Calibration
        For equally likely inputs.
    order : ndarray of shape (n_inputs,)
        The inputs from the lowest dose to the highest.

    Returns
    -------
    curve : ndarray of shape (n_inputs,)
    typical_shares : ndarray of shape (n_inputs, n_inputs)
        The share of each input's cells (rows) that is decoded as each input (columns).
    """
    m, codes = len(order), cells.codes
    weights = cells.own_weights / np.bincount(codes, cells.own_weights)[codes]
    curve = np.empty(m)
    for x, decoded in zip(order, _best_so_far(cells, uniform, order), strict=True):
        curve[x] = weights @ (decoded == codes)
    shares = np.bincount(codes * m + decoded, weights, m * m).astype(float)
    return curve, shares.reshape(m, m)


def _best_so_far(
    cells: ScoredCells, calibration: Calibration, order: Integers
) -> Iterator[Integers]:
    """Each cell's most probable input among the first one, two, three... in this order."""
    decoded, highest = np.zeros(len(cells.codes), dtype=np.intp), np.full(len(cells.codes), -np.inf)
    for x in order:
        logits = calibration.temperature * cells.scores[x] + calibration.intercepts[x]
        decoded += (logits > highest) * (x - decoded)
        np.maximum(highest, logits, out=highest)
        yield decoded
