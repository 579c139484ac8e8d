"""Standard errors from refitting on parts of the cells, or of the groups.

References
----------
Politis, Romano and Wolf (1999). Subsampling. Springer.
Shao and Wu (1989). A general theory for jackknife variance estimation. Annals of Statistics 17.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import NamedTuple

import numpy as np
from sklearn.utils import check_scalar

from skcompo._utils.fitting import make_generator
from skcompo._utils.parallel import run_tasks
from skcompo._utils.study_design import StudyDesign
from skcompo._utils.typing import Floats, Integers, Seed
from skcompo.information._cells import Cells
from skcompo.information._inference.uncertainty import ResampledEstimates, flatten
from skcompo.information._params import CapacityParams
from skcompo.information._study import (
    estimate_capacity,
    fill_gaps,
    warn_if_untested,
    warn_unless_converged,
)


@dataclass(frozen=True)
class SubsamplingParams:
    """The options that the subsampling functions share."""

    n_resamples: int
    fraction: float
    confidence_level: float
    n_jobs: int | None
    random_state: Seed
    verbose: int

    def __post_init__(self) -> None:
        check_scalar(self.n_resamples, "n_resamples", Integral, min_val=0)
        if self.n_resamples == 1:
            raise ValueError("n_resamples is 1, and a spread needs at least 2.")
        for name in ("fraction", "confidence_level"):
            value = check_scalar(getattr(self, name), name, Real)
            if not 0 < value < 1:
                raise ValueError(f"{name} must lie strictly between 0 and 1, not {value}.")


@dataclass(frozen=True)
class ResponseSet:
    """Some response columns in some rows, of cells that many sets share without copying.

    Attributes
    ----------
    cells : Cells
        All the cells, with any gaps still unfilled.
    rows : ndarray of int
    responses : ndarray of int
        Positions among the responses of ``cells``, ascending.
    context : ndarray of int
        These responses, and any others that their gaps may be interpolated from.
    """

    cells: Cells
    rows: Integers
    responses: Integers
    context: Integers

    @property
    def design(self) -> StudyDesign:
        return self.cells.design.take(self.rows)

    def extract(self, nan_policy: str) -> Cells:
        """These rows and responses as cells of their own, interpolated if the policy says so."""
        if nan_policy != "interpolate":
            return self.cells.with_responses(self.responses).take(self.rows)
        filled = fill_gaps(self.cells.with_responses(self.context).take(self.rows))
        return filled.with_responses(np.searchsorted(self.context, self.responses))


class _Fit(NamedTuple):
    """What a worker returns. A fit to all the cells has ``estimates``, and a subsample has not."""

    values: Floats
    converged: bool
    scale: float = 1.0  # Multiplies the SD among such subsamples to give a standard error.
    estimates: ResampledEstimates | None = None
    untested_shares: Floats | None = None


class SubsampleFitter:
    """Fits sets of responses, whole and in subsamples, and warns once about all those fits.

    ``n_sets`` is about how many sets there will be, which decides between threads and processes.
    """

    def __init__(self, params: CapacityParams, subsampling: SubsamplingParams, n_sets: int) -> None:
        self.params, self.subsampling = replace(params, n_jobs=1, verbose=0), subsampling
        self.n_fits = n_sets * (1 + subsampling.n_resamples)
        self.converged = True
        self.untested_shares: Floats | None = None

    def fit_whole(
        self, sets: Sequence[ResponseSet], description: str = ""
    ) -> list[ResampledEstimates]:
        """Each set's estimates from all its cells. A description gives a progress bar its title."""
        fits = self._run([(own, None) for own in sets], description)
        if self.untested_shares is None:
            self.untested_shares = fits[0].untested_shares
        return [fit.estimates for fit in fits if fit.estimates is not None]

    def add_subsamples(
        self, sets: Sequence[ResponseSet], wholes: Sequence[ResampledEstimates]
    ) -> list[ResampledEstimates]:
        """Fit the subsamples, and return ``wholes`` with their ``deviations`` filled in.

        Sets with the same rows get the same subsamples. Call this last, since it also issues the
        warnings about all the fits.
        """
        generator = make_generator(self.subsampling.random_state)
        seeds = generator.integers(2**31, size=self.subsampling.n_resamples).tolist()
        parts = (
            self._run([(own, seed) for seed in seeds for own in sets], "Subsamples")
            if seeds
            else []
        )
        warn_unless_converged(self.converged, self.params)
        warn_if_untested(self.untested_shares, sets[0].cells.classes)
        estimates = []
        for k, whole in enumerate(wholes):
            deviations = [
                part.scale * (part.values - whole.values) for part in parts[k :: len(sets)]
            ]
            estimates.append(replace(whole, deviations=np.array(deviations)))
        return estimates

    def _run(self, tasks: list[tuple[ResponseSet, int | None]], description: str) -> list[_Fit]:
        params, subsampling = self.params, self.subsampling
        size = float(np.mean([params.work(len(own.rows), len(own.responses)) for own, _ in tasks]))
        fits = run_tasks(
            _fit,
            [(params, own, subsampling.fraction, seed) for own, seed in tasks],
            task_size=size,
            job_size=size * self.n_fits,
            n_jobs=subsampling.n_jobs,
            verbose=subsampling.verbose if description else 0,
            description=description,
        )
        self.converged &= all(fit.converged for fit in fits)
        return fits


def _fit(params: CapacityParams, responses: ResponseSet, fraction: float, seed: int | None) -> _Fit:
    """Fit one subsample or, without a seed, all the cells."""
    if seed is None:
        whole = estimate_capacity(params, responses.extract(params.nan_policy))
        estimates = ResampledEstimates.of(whole, params.method, responses.design.degrees_of_freedom)
        return _Fit(
            estimates.values, whole.converged, 1.0, estimates, whole.decoding.untested_shares
        )
    rows, scale = responses.design.subsample(fraction, np.random.default_rng(seed))
    cells = replace(responses, rows=responses.rows[rows]).extract(params.nan_policy)
    part = estimate_capacity(replace(params, seed=seed, is_resample=True), cells)
    return _Fit(flatten(part), part.converged, scale)
