import os
import shutil
import tempfile
from pathlib import Path

import pytest

from support.loopback import stay_on_this_machine


def pytest_configure(config):
    home = Path(tempfile.mkdtemp(prefix="skytile-home-"))
    config.add_cleanup(lambda: shutil.rmtree(home, ignore_errors=True))
    stay_on_this_machine(home)


@pytest.fixture(scope="session")
def real_data():
    if "SKYTILE_TEST_DATA" not in os.environ:
        pytest.skip("SKYTILE_TEST_DATA does not name a folder of real drone images")
    return Path(os.environ["SKYTILE_TEST_DATA"])
