"""Warnings of this package, as classes that ``warnings.filterwarnings`` can single out."""


class PoorFitWarning(UserWarning):
    """The fitted density does not reproduce the means or the spreads of its data."""
