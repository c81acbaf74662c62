"""The Python interface, as someone at a prompt meets it."""

import inspect
import re
import sys
from operator import attrgetter

import numpy as np
import pytest

import skytile
from support.flights import ROOT


@pytest.fixture(scope="module")
def data():
    return skytile.open(ROOT / "tests/dataset/format_1/set")


def test_a_tile_is_found_by_its_row_or_its_key(data):
    tiles = list(data)
    assert [data[0], data[np.int64(1)], data[-1]] == [tiles[0], tiles[1], tiles[-1]]
    assert data[tiles[2].key] == data[data.tiles["key"][2]] == tiles[2]


def test_a_tile_that_is_not_there(data):
    with pytest.raises(IndexError, match=f"the dataset has {len(data)}"):
        data[len(data)]
    for key in ("train", slice(3)):
        with pytest.raises(KeyError, match="give a number, or a key"):
            data[key]


def test_a_tile_shows_in_one_line(data):
    tile = data[0]
    assert tile.record.source in repr(tile)
    assert len(repr(tile)) < 150


def test_the_torch_loader_names_the_extra_that_it_needs(data, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.delitem(sys.modules, "skytile.loading.torch_tiles", raising=False)
    with pytest.raises(skytile.SkytileError, match=r'pip install "\.\[train\]"') as caught:
        data.torch("train")
    assert isinstance(caught.value, ImportError)


@pytest.mark.parametrize(
    "name", ["Dataset.torch", "Dataset.ray", "Dataset.select", "write", "open", "tile"]
)
def test_help_describes_every_argument(name):
    function = attrgetter(name)(skytile)
    described = re.findall(r"^    (\w+): ", inspect.getdoc(function), re.MULTILINE)
    assert described == [each for each in inspect.signature(function).parameters if each != "self"]
