"""Interactions in compositional data, and the information capacity of cell signalling."""

from skcompo._density.classifier import DensityClassifier
from skcompo._density.imputer import DensityImputer
from skcompo._density.logit_normal import LogitNormalCompositional
from skcompo._density.maxent import CompositionalMaxEnt
from skcompo._utils.migration import load
from skcompo.information import ChannelCapacity
from skcompo.network._effects import covariate_effects

__all__ = [
    "ChannelCapacity",
    "CompositionalMaxEnt",
    "DensityClassifier",
    "DensityImputer",
    "LogitNormalCompositional",
    "covariate_effects",
    "load",
]
__version__ = "0.2.0"
