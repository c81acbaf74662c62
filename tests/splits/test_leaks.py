"""Every kind of input that is known to leak, judged by something that `tile` does not use.

tests/benchmarks/leaks.py gives the same figures for larger surveys and any seeds.
"""

import pytest

import skytile
from support.drawn import KINDS, UNRELATED
from support.leaks import Sift, TrueGeometry, judge, tile_drawn, tile_real

pytestmark = pytest.mark.slow

SMALL = {"frames": 72, "size": (400, 300), "seed": 7}
MOST_LEAK = 0.02


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind not in (*UNRELATED, "public_set")])
def test_drawn_splits_keep_their_ground_apart(tmp_path, kind):
    survey, data = tile_drawn(kind, tmp_path, **SMALL)
    verdict = judge(data, TrueGeometry(survey))
    assert verdict.leak < MOST_LEAK
    # Holding nothing out, or withholding everything, would leak nothing either.
    assert verdict.tiles["val"] > 0.05
    assert verdict.withheld < 0.45


@pytest.mark.parametrize("kind", UNRELATED)
def test_unrelated_pictures_are_not_tied(tmp_path, kind):
    survey, data = tile_drawn(kind, tmp_path, **SMALL | {"frames": 40})
    verdict = judge(data, TrueGeometry(survey))
    assert verdict.withheld == 0
    assert [len(data.shards(split)) for split in ("val", "test")] == [1, 1]


def test_the_leak_of_given_splits_is_measured_and_can_be_drawn_away(tmp_path):
    survey, data = tile_drawn("public_set", tmp_path, **SMALL | {"frames": 40})
    truth = judge(data, TrueGeometry(survey))
    assert (truth.leaked["test"], truth.withheld) == (1, 0)
    places = tmp_path / "in", tmp_path / "out"
    assert skytile.tile(*places).leaked == pytest.approx(truth.leaked, abs=MOST_LEAK)

    skytile.tile(*places, ignore_given_splits=True)
    redrawn = judge(skytile.open(tmp_path / "out"), TrueGeometry(survey))
    assert redrawn.leak < MOST_LEAK < redrawn.tiles["val"]


@pytest.mark.parametrize(("name", "metadata"), [("garfield", True), ("copr", False)])
def test_one_real_survey_gives_a_clean_val(real_data, tmp_path, name, metadata):
    data = tile_real(real_data / "surveys" / name, tmp_path, metadata=metadata)
    verdict = judge(data, Sift(tmp_path / "in"))
    assert verdict.leak < MOST_LEAK
    assert verdict.tiles["val"] >= 0.07
    assert verdict.withheld <= 0.35
