"""The list of views that the default classifier pools."""

from typing import Any

from skcompo.information._decoder.views.columns import ColumnBasis, Logarithms
from skcompo.information._decoder.views.dynamics import (
    LaggedCovariances,
    MultiscaleStatistics,
    Spectrum,
)
from skcompo.information._decoder.views.gaussian import GaussianPerInput
from skcompo.information._decoder.views.templates import ShiftedTemplates


def default_views() -> list[tuple[str, Any]]:
    """A new list of the views that :class:`ResponseClassifier` pools unless it is given others.

    Returns
    -------
    views : list of (str, transformer)
        Each view with its name. Add your own to the list, or take some out, and pass it as
        ``views``.

    Examples
    --------
    >>> dict(default_views())["spectrum"]
    Spectrum()
    """
    return [
        ("linear", ColumnBasis("linear")),
        ("spline", ColumnBasis("spline", max_columns=500)),
        ("quadratic", ColumnBasis("quadratic", max_columns=500)),
        ("screened linear", ColumnBasis("linear", screen=True)),
        ("screened quadratic", ColumnBasis("quadratic", screen=True, max_columns=500)),
        ("logarithms", Logarithms()),
        ("gaussian", GaussianPerInput()),
        ("spectrum", Spectrum()),
        ("covariances", LaggedCovariances()),
        ("statistics", MultiscaleStatistics()),
        ("templates", ShiftedTemplates()),
    ]
