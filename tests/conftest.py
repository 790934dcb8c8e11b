import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data():
    """The folder of real, research-only eye data."""
    folder = os.environ.get("IRISDEX_DATA")
    if not folder:
        pytest.skip("needs real eye data: set IRISDEX_DATA to its folder")
    return Path(folder).resolve()
