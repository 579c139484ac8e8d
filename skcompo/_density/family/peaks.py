"""Finding every peak of a density that holds a share of its mass."""

from typing import NamedTuple

import numpy as np

from skcompo._density.family.exponent import Exponent, eliminate, interactions_of
from skcompo._density.family.linalg import cholesky
from skcompo._density.family.propagation import Peak, at_summit, climb, make_peak, propagate
from skcompo._utils.typing import Floats

# A peak this many nats lighter than the heaviest is dropped.
_NEGLIGIBLE = 15.0
# A climb costs about n_parts³ operations. Within the first budget, every start is climbed. Beyond
# it, a start is skipped if it leads straight up to a known peak. The second budget ends the search.
_THOROUGH_BUDGET, _BUDGET = 3e6, 1e9
# Two summits are the same if all their log shares agree to within this.
_SAME_SUMMIT = 0.05
# Two peaks are the same if all their means agree to within this many SDs.
_SAME_PEAK = 0.2


class Peaks(NamedTuple):
    found: list[Peak]  # Heaviest first.
    complete: bool  # False if the search ran out of budget while starts still looked promising.


def is_concave(exponent: Exponent) -> bool:
    reduced = eliminate(exponent.stiffness, int(np.abs(np.diag(exponent.stiffness)).argmin()))
    return cholesky(reduced + np.diag(1e-10 * np.abs(np.diag(reduced)) + 1e-6)) is not None


def central_peak(exponent: Exponent, concave: bool, sites: Floats | None) -> Peak | None:
    """The peak uphill of the centre: the only one, if the exponent is concave."""
    peak = None if sites is None else make_peak(exponent, exponent.centre, sites, exponent.slope)
    peak = peak or at_summit(exponent, climb(exponent, exponent.centre))
    return propagate(peak, 2000) if concave else propagate(peak)


def find_peaks(exponent: Exponent, central: Peak | None) -> Peaks:
    """Search for peaks by climbing from many starts, and approximate each new one by EP.

    The starts are the faces at the ends of the convex directions, and then corners, edges and
    random points near the boundary. ``central`` is the result of ``central_peak``.
    """
    n_parts = len(exponent.centre)
    found = [central] if central else []
    summits = [climb(exponent, exponent.centre)]
    # These are never skipped by ``_rises_to``, since a straight path says little about their climb.
    convex = _convex_starts(exponent)[: max(int(0.3 * _BUDGET) // n_parts**3, 2)]
    starts = np.vstack([convex, _starts(exponent)])
    thorough, budget, complete = _THOROUGH_BUDGET // n_parts**3, _BUDGET // n_parts**3 + 8, True
    for rank, start in enumerate(starts):
        best = max((peak.log_mass for peak in found), default=-np.inf)
        if rank >= len(convex) + thorough and any(
            _rises_to(exponent, start, peak.mean) for peak in found
        ):
            continue
        if budget == 0:
            # A rough log mass for the next start: as if each part were exponential with that mean.
            complete = exponent(start) + np.log(np.e * start).sum() < best - _NEGLIGIBLE
            break
        budget -= 1
        summit = climb(exponent, start)
        if np.any(np.abs(np.log(summits / summit)).max(axis=1) < _SAME_SUMMIT):
            continue
        summits.append(summit)
        peak = propagate(at_summit(exponent, summit))
        if peak and not any(np.abs((peak.mean - p.mean) / p.sd).max() < _SAME_PEAK for p in found):
            found.append(peak)
    # On a ridge no summit is a strict maximum; stiffer sites still give a usable approximation.
    inflation = 1.0
    while not found:
        inflation *= 4
        stiffened = (make_peak(exponent, s, inflation / s**2, -1 / s) for s in summits)
        found = [peak for peak in stiffened if peak]
    found.sort(key=lambda peak: -peak.log_mass)
    return Peaks([p for p in found if p.log_mass >= found[0].log_mass - _NEGLIGIBLE], complete)


def boundary_mass(exponent: Exponent) -> float:
    """A quick, low estimate of log Z, from the two most promising starts."""
    found = (propagate(at_summit(exponent, climb(exponent, x))) for x in _starts(exponent)[:2])
    return max((peak.log_mass for peak in found if peak), default=-np.inf)


def _starts(exponent: Exponent) -> Floats:
    """Points just inside the boundary, the most promising first."""
    n_parts = len(exponent.centre)
    corners, (heights, shares) = np.eye(n_parts), exponent.edge_peaks()
    heights = np.where((shares > 0) & (shares < 1), heights, -np.inf)
    partners = np.argsort(-heights, axis=1, kind="stable")[:, : 3 if n_parts < 50 else 1]
    pairs = np.unique(
        np.sort(
            np.stack(np.broadcast_arrays(np.arange(n_parts)[:, None], partners), -1).reshape(-1, 2)
        ),
        axis=0,
    )
    i, j = pairs[np.isfinite(heights[*pairs.T])].T
    edges = corners[i] * shares[i, j, None] + corners[j] * shares[j, i, None]
    draws = np.random.default_rng(0).dirichlet(np.full(n_parts, 0.3), min(4 * n_parts, 100))
    points = _moved_inside(exponent, np.vstack([corners, edges, draws]))
    return points[np.argsort(-exponent(points) - np.log(points).sum(axis=1), kind="stable")]


def _convex_starts(exponent: Exponent) -> Floats:
    """The faces at both ends of the most convex directions, which favour whole groups of parts."""
    centred = exponent.stiffness - exponent.stiffness.mean(axis=0)
    values, vectors = np.linalg.eigh(centred - centred.mean(axis=1, keepdims=True))
    directions = vectors[:, values < -1][:, :12].T
    ends = np.maximum(np.stack([directions, -directions], axis=1), 0).reshape(-1, len(values))
    # Rounding can make the direction off the simplex look convex.
    ends = ends[ends.any(axis=1)]
    return _moved_inside(exponent, ends / ends.sum(axis=1, keepdims=True))


def _moved_inside(exponent: Exponent, points: Floats) -> Floats:
    """Each part moved off the boundary by about the distance over which the density falls there."""
    slopes, widest = exponent.gradient(points), points.argmax(axis=1)
    drops = np.maximum(np.vecdot(slopes, points)[:, None] - slopes, 0)
    curvatures = np.abs(interactions_of(exponent.stiffness))[widest]
    points = points + 1 / (4 * points.shape[1] + drops + np.sqrt(curvatures))
    return points / points.sum(axis=1, keepdims=True)


def _rises_to(exponent: Exponent, start: Floats, goal: Floats) -> bool:
    """Whether the straight way from a start to a known peak has no valley to cross."""
    t = (1 - np.cos(np.linspace(0, 0.9 * np.pi, 16))) / 2
    step = goal - start
    heights = t * (exponent.gradient(start) @ step - t / 2 * (step @ exponent.stiffness @ step))
    heights += np.log1p(np.outer(t, step / start)).sum(axis=1)
    return bool(np.all(heights >= np.maximum.accumulate(heights) - 0.1))
