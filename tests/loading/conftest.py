import pytest

import skytile
from support.flights import SMALL, flight, put


@pytest.fixture(scope="session")
def flights(tmp_path_factory):
    """Tiles of two sizes, as the sources of the second flight are smaller than a tile."""
    files = flight("north", 12) | flight("south", 4, size=(100, 70))
    return put(tmp_path_factory.mktemp("flights"), files)


@pytest.fixture(scope="session")
def data(flights, tmp_path_factory):
    dest = tmp_path_factory.mktemp("tiles")
    skytile.tile(flights, dest, **SMALL, background="all", split="train=0.75,val=0.25")
    return skytile.open(dest)
