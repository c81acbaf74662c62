import json
import shutil

import numpy as np
import pytest
import shapely
from click.testing import CliRunner
from PIL import Image

import skytile
from skytile.audit import audit
from skytile.commands.audit import command
from support.surveys import survey, texture, write

SMALL = {"size": (400, 300)}


def tiled(folder, **settings):
    skytile.tile(str(folder / "in"), str(folder / "out"), **settings)
    shutil.rmtree(folder / "in")  # the audit needs only the tiles
    return skytile.open(str(folder / "out"))


def true_leak(shots, data, split):
    by_path, ground = {shot.source.path: shot for shot in shots}, {}
    for row in data.tiles.to_pylist():
        window = np.array([[row[name] for name in ("x", "y", "width", "height")]])
        pieces = ground.setdefault(row["split"], {}).setdefault(row["source"], [])
        pieces += list(by_path[row["source"]].ground(window))
    train = shapely.union_all([piece for pieces in ground["train"].values() for piece in pieces])
    ours = np.array([shapely.union_all(pieces) for pieces in ground[split].values()])
    return shapely.area(shapely.intersection(ours, train)).sum() / shapely.area(ours).sum()


DATASETS = {
    "geotagged": (True, {}, 0.06),
    "no geotags": (False, {"format": "parquet"}, 0.06),
    "train has only some tiles": (True, {"tile": 160, "edge": "pad", "overlap": 0}, 0.2),
}


@pytest.mark.parametrize(("geotags", "settings", "missed"), DATASETS.values(), ids=DATASETS)
def test_the_audit_agrees_with_the_true_footprints(tmp_path, geotags, settings, missed):
    shots = survey("a", 4, 5, overlap=(0.4, 0.3), heading=20, **SMALL)
    write(shots, tmp_path / "in", geotags=geotags)
    data = tiled(tmp_path, split_by="image", **settings)
    result = audit(data)
    for split in ("val", "test"):
        # Slivers hold too few features to be matched, and small tiles leave many.
        assert -missed < result.leaked[split] - true_leak(shots, data, split) < 0.02
    assert result.pairs[0].share == max(pair.share for pair in result.pairs) > 0


def test_auto_leaves_nothing_to_find(tmp_path):
    write(survey("a", 4, 7, overlap=(0.6, 0.5), **SMALL), tmp_path / "in")
    result = audit(tiled(tmp_path, tile=96, background="all"))
    assert result.examined["val"] > 0
    assert result.leaked == {"val": 0, "test": 0}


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
