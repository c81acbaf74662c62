import json

import pytest

from support.training import TINY, job, result

pytest.importorskip("yolox")


def test_a_run_keeps_its_selection(data, tmp_path):
    train = ("train", data.store.url, "--out", tmp_path)
    result(*train, *TINY, "--steps=0", "--flight=north", "--class=car")
    result(*train)  # which would be refused if it took other tiles
    record = json.loads((tmp_path / "run.json").read_text())
    assert record["shards"] == data.select(flights="north", classes="car").snapshot.shards_digest
    assert record["selection"] == {"flights": ["north"], "classes": ["car"]}
    for flag, message in {"--class=cow": "on other tiles", "--class=pig": "no class"}.items():
        code, _, error = job(*train, flag)
        assert (code, message in error) == (2, True)
