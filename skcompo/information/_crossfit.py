"""The bound at an input distribution that was chosen without the cells that measure it."""

import numpy as np

from skcompo._utils.study_design import code_of_each_group, take_turns
from skcompo._utils.typing import Integers
from skcompo.information._bound import Calibration, ScoredCells, log_normalise
from skcompo.information._chunks import fast_precision
from skcompo.information._maximisation import Bound, maximise_bound

_N_PARTS = 5
# In a small sample a few inputs can be separable, and the fitted temperature then grows without
# bound. It is limited to its value for equally likely inputs times 1 + n / this number, where n is
# the fewest units that an input has.
_UNITS_TO_DOUBLE_TEMPERATURE = 500
# Up to this many cells, two random splits are averaged: one alone adds noticeable variance, and a
# second costs little.
_MOST_CELLS_TO_SPLIT_TWICE = 5000
# In nats. Stopping early is harmless here, since any parameters give a valid bound.
_TOLERANCE = 1e-4
# The weight of a cell that is left out. It is not 0, in case a part holds all of an input.
_LEFT_OUT = 1e-12


def cross_fitted_bound(
    cells: ScoredCells, uniform: Calibration, generator: np.random.Generator
) -> float:
    """J in nats, with the input distribution and the calibration chosen by cross-fitting.

    The units are split into parts, and each part is scored with the parameters that maximise J on
    the others. The plain maximum of J is biased upwards, since it favours inputs whose samples
    happen to score well, above all where several respond alike. This estimate is biased downwards
    instead, because parameters chosen from a finite sample are not the best.

    Parameters
    ----------
    cells : ScoredCells
    uniform : Calibration
        For equally likely inputs. Every search starts there.
    generator : Generator
        Splits the units into parts.
    """
    n_splits = 2 if len(cells.codes) <= _MOST_CELLS_TO_SPLIT_TWICE else 1
    splits = [_split_units(cells, generator) for _ in range(n_splits)]
    parts = np.array([split == part for split in splits for part in range(split.max() + 1)])
    scores = cells.scores.astype(fast_precision(cells.scores.size * len(parts)), copy=False)
    limit = uniform.temperature * (1 + cells.units_per_input.min() / _UNITS_TO_DOUBLE_TEMPERATURE)
    chosen = maximise_bound(
        Bound(scores[None, None], cells.weights, None, used=np.where(parts, _LEFT_OUT, 1.0)),
        np.tile(uniform.parameters, (len(parts), 1)),
        tol=_TOLERANCE,
        max_weight=min(limit, cells.max_temperature),
    )
    total = mass = 0.0
    for part, p, parameters in zip(parts, chosen.distributions, chosen.parameters, strict=True):
        rows = np.flatnonzero(part)
        logits = parameters[-1] * cells.scores.take(rows, axis=1) + parameters[:-1, None]
        weights = cells.weights.take(rows, axis=1)
        masses = weights.sum(axis=1)
        total += p @ (np.vecdot(log_normalise(logits), weights) - masses * np.log(p + 1e-300))
        mass += p @ masses
    return float(total / mass) if mass > 0 else uniform.value


def _split_units(cells: ScoredCells, generator: np.random.Generator) -> Integers:
    """Each cell's part, from a random split of the units that is stratified by input.

    Units that hold several inputs form a stratum of their own.
    """
    if cells.units is None:
        units = np.arange(len(cells.codes))
    else:
        units = np.unique(cells.units, return_inverse=True)[1]
    strata = code_of_each_group(cells.codes, units).astype(np.int16)  # int16 sorts faster.
    return (take_turns(strata, generator) % _N_PARTS)[units]
