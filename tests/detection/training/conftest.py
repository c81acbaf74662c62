import pytest

import skytile
from support.flights import SMALL, flight, put
from support.training import TINY, result


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    """A dataset with all three splits."""
    folder = tmp_path_factory.mktemp("small")
    source = put(folder / "flights", flight("north", 8))
    skytile.tile(source, folder / "tiles", **SMALL, split="train=0.5,val=0.25,test=0.25")
    return folder / "tiles"


@pytest.fixture(scope="session")
def untrained(small, tmp_path_factory):
    run = tmp_path_factory.mktemp("untrained")
    result("train", small, "--out", run, *TINY, "--steps=0")
    return run


@pytest.fixture(scope="session", autouse=True)
def one_thread():
    """These networks are too small to gain from more, and threads crawl on a busy machine."""
    pytest.importorskip("torch").set_num_threads(1)
