"""One Display class for each picture. Drawing needs the extra ``skcompo[plot]``."""

from skcompo.plotting._capacity import (
    CapacityCurveDisplay,
    InputDistributionDisplay,
    PermutationNullDisplay,
)
from skcompo.plotting._decoded import ConfusionDisplay, FractionalResponseDisplay
from skcompo.plotting._effects import EffectsDisplay
from skcompo.plotting._interactions import InteractionDisplay
from skcompo.plotting._moments import MomentsDisplay
from skcompo.plotting._network import NetworkDisplay
from skcompo.plotting._pcd import PCDDifferenceDisplay, PCDDisplay
from skcompo.plotting._responses import ResponseDisplay
from skcompo.plotting._ternary import TernaryDensityDisplay

__all__ = [
    "CapacityCurveDisplay",
    "ConfusionDisplay",
    "EffectsDisplay",
    "FractionalResponseDisplay",
    "InputDistributionDisplay",
    "InteractionDisplay",
    "MomentsDisplay",
    "NetworkDisplay",
    "PCDDifferenceDisplay",
    "PCDDisplay",
    "PermutationNullDisplay",
    "ResponseDisplay",
    "TernaryDensityDisplay",
]
