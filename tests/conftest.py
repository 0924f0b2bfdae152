import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def reference():
    """Photos, parity files and the SSEQ model, which the project may not redistribute."""
    if not os.environ.get("WRESVLM_TEST_DATA"):
        pytest.skip("WRESVLM_TEST_DATA does not name the folder of reference data")
    return Path(os.environ["WRESVLM_TEST_DATA"]).resolve()
