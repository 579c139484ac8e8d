"""scikit-learn's estimator checks, for estimators that rightly refuse some of their tables."""

from unittest import SkipTest

import pytest
from sklearn.base import clone
from sklearn.utils.estimator_checks import estimator_checks_generator


def run_checks(estimator, *, may_refuse):
    """Run every check. One may fail only through an error whose message holds ``may_refuse``.

    Returns the names of those that did, for the caller to compare with what it expects.
    """
    refused = set()
    for instance, check in estimator_checks_generator(estimator):
        try:
            check(clone(instance))
        except (SkipTest, pytest.skip.Exception):
            continue
        except Exception as error:
            if may_refuse is None or not _mentions(error, may_refuse):
                raise
            refused.add(check.func.__name__)
    return refused


def _mentions(error, text):
    return error is not None and (text in str(error) or _mentions(error.__context__, text))
