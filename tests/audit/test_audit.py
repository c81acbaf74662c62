import json
import shlex
import shutil

import pytest
from click.testing import CliRunner
from PIL import Image

import skytile
from skytile.audit import audit, leaks
from skytile.audit.views import views_of
from skytile.commands import main
from skytile.commands.audit import command
from skytile.overlap import verification
from support.flights import run_job
from support.leaks import TrueGeometry, judge, tile_drawn
from support.surveys import survey, texture, write

pytestmark = pytest.mark.slow

SMALL = {"frames": 30, "size": (400, 300), "ground": "generated"}
# Ten frames at a time, so that only a part of val and test leaks.
BY_TENS = {"split_by": r"DJI_00(\d)", "split": "train=0.4,val=0.3,test=0.3"}


def tiled(folder, **settings):
    skytile.tile(str(folder / "in"), str(folder / "out"), **settings)
    shutil.rmtree(folder / "in")  # the audit needs only the tiles
    return skytile.open(str(folder / "out"))


DATASETS = {
    "geotagged": ("geotagged", {}, 0.05),
    "no geotags": ("no_gps", {"format": "parquet"}, 0.05),
    "train has only some tiles": ("no_gps", {"background": 0.3, "edge": "pad", "tile": 112}, 0.1),
}


@pytest.mark.parametrize(("kind", "settings", "missed"), DATASETS.values(), ids=DATASETS)
def test_the_audit_agrees_with_true_geometry(tmp_path, kind, settings, missed):
    survey, data = tile_drawn(kind, tmp_path, BY_TENS | settings, **SMALL)
    result, truth = audit(data), judge(data, TrueGeometry(survey), against=["train"])
    assert truth.leak > 0.2
    for split, share in truth.leaked.items():
        # Slivers hold too few features to be matched, and small tiles leave many.
        assert -missed < result.leaked[split] - share < 0.04
    assert result.pairs[0].share == max(pair.share for pair in result.pairs) > 0


def test_train_in_batches_gives_the_same_leak(tmp_path, monkeypatch):
    _, data = tile_drawn("no_gps", tmp_path, BY_TENS, **SMALL)
    at_once = audit(data).leaked
    monkeypatch.setattr(leaks, "_BATCH", 3)
    assert audit(data).leaked == pytest.approx(at_once, abs=0.02)


@pytest.mark.parametrize("kind", ["logo", "caption", "border"])
def test_what_is_drawn_over_pictures_is_no_leak(tmp_path, kind):
    result = audit(tile_drawn(kind, tmp_path, {"split_by": "image"}, **SMALL)[1])
    assert result.examined["val"] > 0
    assert (result.leaked, result.advice) == ({"val": 0, "test": 0}, None)


def test_train_that_lies_far_away_is_not_read(tmp_path, monkeypatch):
    shots = survey("train/near", 1, 2, size=(400, 300)) + survey("val/a", 1, 2, size=(400, 300))
    write(shots, tmp_path / "in")
    write(survey("train/far", 1, 2, home=(48, 11), at=(500, 500), size=(400, 300)), tmp_path / "in")
    data, read = tiled(tmp_path), []

    def recording(data, panes, engine):
        read.extend(pane.source.rpartition("/")[0] for pane in panes)
        return views_of(data, panes, engine)

    monkeypatch.setattr(leaks, "views_of", recording)
    assert audit(data).leaked["val"] > 0.9
    assert set(read) == {"train/near", "val/a"}


def as_released(dest):
    """The snapshot as a version wrote it that checked no pixels."""
    [path] = (dest / "snapshots").glob("*.json")
    snapshot = json.loads(path.read_text())
    snapshot["recipe"]["split_by"] = "auto"
    path.write_text(json.dumps(snapshot | {"overlap": None, "version": "0.2.0"}))


ADVICE = {
    "split by name": ("geotagged", {"split_by": "image"}, "--split-by auto --resplit"),
    "given splits": ("public_set", {}, "--ignore-given-splits --resplit"),
    "both": ("public_set", {"split_by": "flight"}, "given-splits --split-by auto --resplit"),
    "never measured": ("geotagged", BY_TENS, "/out"),
}


@pytest.mark.parametrize(("kind", "settings", "ending"), ADVICE.values(), ids=ADVICE)
def test_following_the_advice_ends_the_leak(tmp_path, kind, settings, ending):
    survey, _ = tile_drawn(kind, tmp_path, settings, **SMALL)
    if ending == "/out":
        as_released(tmp_path / "out")
    advised = run(tmp_path).splitlines()[-1]
    assert advised.endswith(ending)
    with pytest.raises(SystemExit, match="0"):
        main(shlex.split(advised)[1:])
    data = skytile.open(tmp_path / "out")
    verdict = judge(data, TrueGeometry(survey))
    assert verdict.leak < 0.02 < verdict.tiles["val"] + verdict.tiles["test"]
    assert audit(data).advice is None


def test_where_tile_missed_a_leak_removing_the_listed_sources_ends_it(tmp_path, monkeypatch):
    with monkeypatch.context() as blind:
        blind.setattr(verification, "verify", lambda first, second: None)
        survey, data = tile_drawn("pan", tmp_path, **SMALL)
    result = audit(data)
    assert "Remove from SOURCE" in result.advice
    for source in result.leaking:
        for path in (survey.folder / source, (survey.folder / source).with_suffix(".txt")):
            path.unlink()
    skytile.tile(*shlex.split(result.advice.splitlines()[-1])[2:])
    assert judge(skytile.open(tmp_path / "out"), TrueGeometry(survey), ["train"]).leak < 0.02


@pytest.mark.parametrize(
    ("limit", "code", "said"),
    [
        ("0.02", 1, "of test is also in train, and --fail-above allows 2%"),
        ("0.6", 0, ""),
        ("2", 2, "for 2%, use 0.02"),
        ("nan", 2, "not a share"),
    ],
)
def test_fail_above(tmp_path, limit, code, said):
    image = texture(1, (320, 240))
    images = {"train/a.png": image, "test/b.png": image.rotate(180)}
    save(tmp_path / "in", images | {"test/c.png": texture(2, image.size)})
    tiled(tmp_path)
    done = run_job("audit", tmp_path / "out", "--json", "--fail-above", limit)
    assert (done.returncode, said in done.stderr) == (code, True)
    if code < 2:
        assert json.loads(done.stdout)["leaked"] == pytest.approx({"val": 0, "test": 0.5}, abs=0.01)


def save(folder, images):
    for path, image in images.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        image.save(folder / path)
        (folder / path).with_suffix(".txt").write_text("0 0.5 0.5 0.1 0.1\n")


def run(folder, *arguments):
    result = CliRunner().invoke(command, [str(folder / "out"), *arguments], catch_exceptions=False)
    assert result.exit_code == 0
    return result.stdout


def test_a_turned_and_enlarged_crop_is_found_among_strangers(tmp_path):
    images = {f"train/{n}.png": texture(n, (320, 320)) for n in range(8)}
    images |= {f"val/{n}.png": texture(100 + n, (200, 200)) for n in range(18)}
    crop = images["train/3.png"].rotate(50, Image.Resampling.BICUBIC).crop((85, 85, 235, 235))
    images |= {"val/copy.png": crop.resize((200, 200)), "val/plain.png": Image.new("L", (200, 200))}
    save(tmp_path / "in", images)
    tiled(tmp_path)
    result = json.loads(run(tmp_path, "--json"))
    assert result["leaked"] == {"val": 0.05, "test": 0}
    assert result["featureless"]["val"] == 1
    assert [(pair["source"], pair["train_source"]) for pair in result["pairs"]] == [
        ("val/copy.png", "train/3.png")
    ]
    assert "100% of val/copy.png (val) is in train/3.png" in run(tmp_path)
    assert json.loads(run(tmp_path, "--json", "--sample", "2"))["examined"]["val"] == 2


def test_two_sources_are_one_pair_at_any_number_of_scales(tmp_path):
    image = texture(1, (480, 480))
    save(tmp_path / "in", {"train/a.png": image, "val/b.png": image.crop((40, 40, 440, 440))})
    [pair] = audit(tiled(tmp_path, scales="1,0.5")).pairs
    assert (pair.source, pair.train_source, pair.share) == ("val/b.png", "train/a.png", 1)


def test_a_long_source_is_examined_in_parts(tmp_path):
    strip = texture(1, (3000, 160)).resize((12_000, 640))
    other = texture(2, (3000, 160)).resize(strip.size)
    other.paste(strip.crop((0, 0, 3000, 640)), (9000, 0))
    save(tmp_path / "in", {"train/a.jpg": strip, "val/b.jpg": other})
    assert audit(tiled(tmp_path, background="all")).leaked["val"] == pytest.approx(0.25, abs=0.04)


@pytest.mark.parametrize(
    ("paths", "said"),
    [(["train/a.png"], "nothing can leak"), (["train/a.png", "val/b.png"], "too plain")],
)
def test_datasets_with_nothing_to_match(tmp_path, paths, said):
    save(tmp_path / "in", {path: Image.new("L", (20, 1), at) for at, path in enumerate(paths)})
    tiled(tmp_path)
    assert said in run(tmp_path)
