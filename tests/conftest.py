import os
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import HealthCheck, Phase, settings

# HYPOTHESIS_PROFILE=thorough runs every property test at a hundred times the size.
for name, examples in [("quick", 20), ("thorough", 2000)]:
    settings.register_profile(
        name,
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.explicit, Phase.generate],  # Shrinking a failure would take minutes of fits.
        suppress_health_check=list(HealthCheck),
    )
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


@pytest.fixture(scope="session")
def data_folder():
    """The folder of published data sets, which belong to their authors and are not shipped."""
    default = Path(__file__).resolve().parents[2] / "shared" / "data"
    folder = Path(os.environ.get("SKCOMPO_DATA", default))
    if not folder.is_dir():
        pytest.skip("the published data sets are absent: set SKCOMPO_DATA to their folder")
    return folder


@pytest.fixture(scope="session")
def read_table(data_folder):
    return lambda name, **options: pd.read_csv(data_folder / f"{name}.csv", **options)
