"""Transformers that take a raw table to a composition, or a composition to log-ratios."""

from skcompo.preprocessing._closure import Closure, ZeroReplacer
from skcompo.preprocessing._influence import NetworkInfluence
from skcompo.preprocessing._log_ratios import ALR, CLR, ILR
from skcompo.preprocessing._prevalence import PrevalenceFilter

__all__ = ["ALR", "CLR", "ILR", "Closure", "NetworkInfluence", "PrevalenceFilter", "ZeroReplacer"]
