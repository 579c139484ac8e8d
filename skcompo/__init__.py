"""Interactions in compositional data, and the information capacity of cell signalling."""

from skcompo._classifier import DensityClassifier
from skcompo._simplex.logit_normal import LogitNormalCompositional
from skcompo._simplex.maxent import CompositionalMaxEnt
from skcompo.information import ChannelCapacity

__all__ = [
    "ChannelCapacity",
    "CompositionalMaxEnt",
    "DensityClassifier",
    "LogitNormalCompositional",
]
__version__ = "0.1.0"
