"""What the integrators and the samplers need to know about one exponent, found when first asked."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skcompo._density.family.chains import Chains
from skcompo._density.family.exponent import Exponent
from skcompo._density.family.peaks import Peaks, central_peak, find_peaks, is_concave
from skcompo._density.family.propagation import Peak
from skcompo._density.family.proposal import Mixture
from skcompo._utils.typing import Floats

# With more parts, sampling is slow and a small error in log Z matters little.
MANY_PARTS = 64
# If EP ends with a larger ``Peak.misfit`` than this, in SDs, it has not found the peak's mass.
_LARGEST_MISFIT = 0.01


@dataclass(frozen=True)
class Landscape:
    """The peaks of ``exp(exponent)``, a proposal that covers them, and chains that start from it.

    ``sites`` are the site precisions from a likelihood fit, if any. EP then starts from them.
    """

    exponent: Exponent
    concave: bool
    sites: Floats | None

    @cached_property
    def central_peak(self) -> Peak | None:
        return central_peak(self.exponent, self.concave, self.sites)

    @cached_property
    def peaks(self) -> Peaks:
        if self.concave and self.central_peak:
            return Peaks([self.central_peak], complete=True)
        return find_peaks(self.exponent, self.central_peak)

    @property
    def found_all_mass(self) -> bool:
        """Whether the search for peaks can be trusted to have found where the mass is."""
        is_unfinished = self.concave and self.peaks.found[0].misfit > _LARGEST_MISFIT
        return self.peaks.complete and not is_unfinished

    @cached_property
    def has_one_peak(self) -> bool:
        """Whether the density can be treated as log-concave.

        With many parts, that includes a single peak with the slight convexity that noise leaves.
        """
        if self.concave:
            return True
        peak, *others = self.peaks.found
        if others or len(peak.mean) <= MANY_PARTS:
            return False
        # The convexity is slight if adding a third of the site precisions removes it.
        stiffness = peak.exponent.stiffness + np.diag(peak.sites / 3)
        return is_concave(Exponent(peak.mean, peak.site_slopes, stiffness))

    @cached_property
    def mixture(self) -> Mixture:
        return Mixture(self.peaks.found, self.has_one_peak)

    @cached_property
    def chains(self) -> Chains:
        return Chains(self.mixture, jumps=not self.has_one_peak)
