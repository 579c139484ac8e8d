"""How much a response tells about a stimulus: the default classifier, curves, intervals, tests."""

from skcompo.information._adjustment import SideAdjuster
from skcompo.information._capacity import ChannelCapacity
from skcompo.information._decoder.classifier import ResponseClassifier
from skcompo.information._decoder.views.columns import ColumnBasis, Logarithms
from skcompo.information._decoder.views.defaults import default_views
from skcompo.information._decoder.views.durations import DwellTimes
from skcompo.information._decoder.views.dynamics import (
    Envelopes,
    LaggedCovariances,
    MultiscaleStatistics,
    Spectrum,
)
from skcompo.information._decoder.views.gaussian import GaussianPerInput
from skcompo.information._decoder.views.templates import ShiftedTemplates
from skcompo.information._inference.curve import capacity_curve
from skcompo.information._inference.intervals import compare_responses, confidence_interval, synergy
from skcompo.information._inference.permutation import permutation_test
from skcompo.information._inference.results import (
    CapacityCurve,
    ConfidenceInterval,
    Estimate,
    PermutationTest,
    ResponseComparison,
)

__all__ = [
    "CapacityCurve",
    "ChannelCapacity",
    "ColumnBasis",
    "ConfidenceInterval",
    "DwellTimes",
    "Envelopes",
    "Estimate",
    "GaussianPerInput",
    "LaggedCovariances",
    "Logarithms",
    "MultiscaleStatistics",
    "PermutationTest",
    "ResponseClassifier",
    "ResponseComparison",
    "ShiftedTemplates",
    "SideAdjuster",
    "Spectrum",
    "capacity_curve",
    "compare_responses",
    "confidence_interval",
    "default_views",
    "permutation_test",
    "synergy",
]
