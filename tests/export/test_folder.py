import json
import shutil
from pathlib import Path

import pytest

import skytile
from skytile.export import export
from skytile.export.folder import LEDGER
from skytile.storage import open_store
from support.flights import flight, put, run_job, tree


def exported(data, out, folder_format="yolo"):
    return export(data, open_store(out), folder_format)


def portable(out):
    return {path: data for path, data in tree(out).items() if path not in (LEDGER, "yolov5.yaml")}


@pytest.mark.parametrize(
    ("first", "second"), [("yolo", "yolo"), ("coco", "coco"), ("yolo", "coco"), ("coco", "yolo")]
)
def test_exporting_again_equals_exporting_afresh(tiled, tmp_path, first, second):
    before = tiled(flight("north", 10))
    exported(before, tmp_path / "out", first)
    (tmp_path / "source/north/000.jpg").unlink()
    after = tiled({}, seed=3, resplit=True, split="train=0.5,val=0.5")
    assert exported(after, tmp_path / "out", second).files_removed
    exported(after, tmp_path / "fresh", second)
    assert portable(tmp_path / "out") == portable(tmp_path / "fresh")


def test_any_store_is_brought_up_to_date(outlined, oriented, place, tmp_path_factory):
    exported(outlined, f"{place}/out", "coco")
    exported(oriented, f"{place}/out")
    exported(oriented, fresh := tmp_path_factory.mktemp("fresh"))
    assert portable(f"{place}/out") == portable(fresh)


def test_only_what_is_missing_is_written_again_even_in_a_copy(boxed, tmp_path):
    exported(boxed, tmp_path / "out", "coco")
    copy = shutil.copytree(tmp_path / "out", tmp_path / "copy", copy_function=shutil.copy)
    next(copy.glob("images/val/*")).unlink()
    assert exported(boxed, copy, "coco").files_written == 1 + len(list(copy.glob("annotations/*")))
    assert portable(copy) == portable(tmp_path / "out")


def test_a_failed_export_cannot_be_trained_on_and_the_next_mends_it(boxed, tiled, tmp_path):
    out = tmp_path / "out"
    exported(boxed, out)
    broken = tiled(flight("south", 10))
    Path(broken.shards("test")[-1]).unlink()
    with pytest.raises(skytile.SkytileError, match="verify --repair"):
        exported(broken, out)
    assert not list(out.glob("*.yaml"))
    put(out, {f"data.yaml.{'0' * 32}.part": b"left by a killed process"})
    exported(boxed, out)
    exported(boxed, tmp_path / "fresh")
    assert portable(out) == portable(tmp_path / "fresh")


def test_other_files_are_left_alone(boxed, outlined, tmp_path):
    early, late = {"notes.txt": b"1", "runs/best.pt": b"2"}, {"images/train/mine.jpg": b"3"}
    exported(boxed, put(tmp_path, early))
    done = exported(outlined, put(tmp_path, late), "coco")
    assert tree(tmp_path).items() >= (early | late).items()
    assert "not skytile's and were left alone: 1." in done.remarks[-1]


@pytest.mark.parametrize(
    ("exported_before", "path", "message"),
    [
        pytest.param(False, "data.yaml", "was not written by", id="a name that is needed"),
        pytest.param(False, "images/val/a.jpg", "was not written by", id="another dataset"),
        pytest.param(True, "data.yaml", "has been changed", id="edited"),
        pytest.param(True, LEDGER, "is damaged", id="damaged ledger"),
    ],
)
def test_somebody_s_work_stops_the_export(outlined, tmp_path, exported_before, path, message):
    if exported_before:
        exported(outlined, tmp_path)
    before = tree(put(tmp_path, {path: b"mine"}))
    with pytest.raises(skytile.SkytileError, match=f"{path} {message}"):
        exported(outlined, tmp_path)
    assert tree(tmp_path) == before


@pytest.mark.parametrize("out", ["dest", "dest/yolo", "link/yolo", "copy", "source/yolo"])
def test_nothing_is_written_into_a_dataset_or_its_source(tiled, tmp_path, out):
    data = tiled(flight("north", 1))
    (tmp_path / "link").symlink_to(tmp_path / "dest")
    shutil.copytree(tmp_path / "dest", tmp_path / "copy")
    before = tree(tmp_path)
    with pytest.raises(skytile.UsageError, match="export to a folder outside it"):
        exported(data, tmp_path / out)
    assert tree(tmp_path) == before


def test_the_job_exports_an_older_snapshot(tiled, tmp_path):
    first = tiled(flight("north", 2))
    tiled(flight("south", 2))
    out = tmp_path / "dest-coco"
    done = run_job("export", tmp_path / "dest", out, "--format=coco", "--snapshot=1", "--json")
    result = json.loads(done.stdout)
    assert (result["snapshot"], result["tiles"]) == (1, len(first))
    assert len(list(out.glob("images/*/*.jpg"))) == len(first)
