"""`predict` as a job: batches, files, running again, kills, and both engines."""

import csv
import json
import os
import sys

import pyarrow.parquet as pq
import pytest

import skytile
from skytile.detection.settings import wants_gpus
from support import squares
from support.cluster import ray_cluster
from support.flights import ROOT, put, run_job
from support.processes import kill_tree, running, wait_until
from support.squares import BOXES, png
from support.training import job, result

pytestmark = pytest.mark.slow

LOGGED = f"{squares.__file__}:Logged"
WINDOWS = 12  # of 128 px, in each picture


@pytest.fixture
def log(tmp_path, monkeypatch):
    """Gives the lines since it was last asked."""
    file = tmp_path / "log"
    monkeypatch.setenv("SQUARES_LOG", str(file))

    def lines():
        text = file.read_text() if file.exists() else ""
        file.write_text("")
        return text.split()

    return lines


def frames(count):
    return {f"{'ab'[n % 2]}/{n}.png": png(BOXES, shade=n) for n in range(count)}


def test_every_format_holds_each_object_once(tmp_path):
    put(tmp_path / "in", {'=a, "b"/é.png': png(BOXES), "empty.png": png([])})
    for kind in ("json", "parquet", "csv"):
        done = skytile.predict(squares.detect, tmp_path / "in", tmp_path / f"a.{kind}", tile=128)
        assert (done.images, done.detections, done.category_ids) == (2, 4, {"cow": 1})
    rows = pq.read_table(tmp_path / "a.parquet").to_pylist()
    boxes = [[row[side] for side in ("xmin", "ymin", "xmax", "ymax")] for row in rows]
    assert sorted(boxes) == sorted(BOXES)
    assert sorted(row["object"] for row in rows) == [1, 2, 3, 4]
    with open(tmp_path / "a.csv", newline="", encoding="utf-8") as file:
        lines = [(row["source"], float(row["xmax"])) for row in csv.DictReader(file)]
    assert lines == [('=a, "b"/é.png', box[2]) for box in boxes]
    coco = json.loads((tmp_path / "a.json").read_text())
    assert [row["bbox"] for row in coco] == [[x, y, r - x, b - y] for x, y, r, b in boxes]


def test_batches_are_full_across_images(tmp_path, log):
    put(tmp_path / "in", frames(3))
    result(
        "predict", LOGGED, tmp_path / "in", "--out", tmp_path / "a.json", "--tile=128", "--batch=5"
    )
    assert log() == ["built", *["5"] * 7, "1"]


def test_gsd_resizes_images_and_answers_in_their_own_pixels(tmp_path):
    sizes, found = set(), tmp_path / "a.parquet"

    def model(images):
        sizes.update(image.shape for image in images)
        return squares.detect(images)

    put(tmp_path / "in", {"a.png": png(BOXES[:1])})
    with pytest.raises(skytile.SkytileError, match="--source-gsd"):
        skytile.predict(model, tmp_path / "in", found, gsd="2cm")
    skytile.predict(model, tmp_path / "in", found, gsd="2cm", source_gsd="1cm")
    assert (sizes, pq.read_table(found)["xmax"].to_pylist()) == ({(150, 200, 3)}, [30])


def test_frames_of_a_video_are_taken_and_known_again(tmp_path):
    pytest.importorskip("av")
    from support import videos

    def model(images):
        return [([[0, 0, 9, 9]], [1], [str(videos.number_in(image))]) for image in images]

    model.version = 1
    put(tmp_path / "in", {"a.mp4": videos.counting(40), "bad.mp4": b"no video"})
    done = skytile.predict(model, tmp_path / "in", tmp_path / "a.parquet", pictures=tmp_path / "b")
    rows = pq.read_table(tmp_path / "a.parquet", columns=["source", "class"]).to_pylist()
    assert [[*row.values()] for row in rows] == [["a.mp4#000000", "0"], ["a.mp4#000030", "30"]]
    assert list(done.set_aside) == ["bad.mp4#000000"]
    done = skytile.predict(model, tmp_path / "in", tmp_path / "a.parquet", video_every="500ms")
    assert (done.images, done.new_images) == (3, 1)


def test_a_second_run_does_only_what_is_new_and_equals_a_fresh_one(place, log):
    put(f"{place}/in", frames(3))
    command = ["predict", LOGGED, f"{place}/in", "--out", f"{place}/a.csv", "--tile=128"]
    store = skytile.storage.open_store(place)
    result(*command)
    log()
    assert (result(*command)["new_images"], log()) == (0, [])

    put(f"{place}/in", {"a/0.png": png(BOXES[:1]), "c/new.png": png(BOXES[1:])})
    store.delete(["in/b/1.png"])
    done = result(*command)
    assert (done["images"], done["new_images"], done["detections"]) == (3, 2, 8)
    assert sum(map(int, log()[1:])) == 2 * WINDOWS
    kept, files = store.read("a.csv"), store.list(".a.csv.skytile").keys()
    assert result(*command, "--fresh")["new_images"] == 3
    assert (store.read("a.csv"), store.list(".a.csv.skytile").keys()) == (kept, files)
    assert result(*command, "--overlap=0.5")["new_images"] == 3


def test_results_of_another_model_are_never_reused(tmp_path):
    put(tmp_path / "in", frames(1))
    command = ["predict", f"{tmp_path}/own.py:f", tmp_path / "in", "--out", tmp_path / "a.json"]
    for name in ("cow", "goat"):
        (tmp_path / "own.py").write_text(f"f = lambda _: [([[0, 0, 9, 9]], [1], [{name!r}])]")
        assert result(*command)["confident"] == {name: 1}

    def model(images):
        return [([[0, 0, 9, 9]], [1], [name])]

    for name, version, new in [
        ("ox", 0, 1),
        ("yak", 0, 1),
        ("elk", 1, 1),
        ("elk", 1, 0),
        ("gnu", 2, 1),
    ]:
        vars(model).update({"version": version} if version else {})
        done = skytile.predict(model, tmp_path / "in", tmp_path / "a.json")
        assert (done.confident, done.new_images) == ({name: 1}, new)


def test_an_image_that_the_model_fails_on_spares_the_rest_of_its_batch(tmp_path):
    def fussy(images):
        assert all(image.min() != 1 for image in images), "too dark"
        for image in images:
            found = squares.detect([image])
            image[:] = 0  # which must not reach the windows that overlap it
            yield from found

    done = skytile.predict(fussy, put(tmp_path / "in", frames(3)), tmp_path / "a.json", tile=128)
    assert (done.detections, list(done.set_aside)) == (8, ["b/1.png"])
    assert "AssertionError: too dark" in done.set_aside["b/1.png"]


def test_a_model_that_always_fails_is_not_tried_on_every_image(tmp_path):
    calls = []
    with pytest.raises(skytile.SkytileError, match="first 8 images, the model failed: IndexError"):
        skytile.predict(
            lambda images: calls.append(1) or images[9],
            put(tmp_path, frames(30)),
            tmp_path / "a.csv",
            batch=1,
        )
    assert len(calls) == 8


def test_a_damaged_journal_is_mended_by_running_again(tmp_path):
    command = [
        "predict",
        squares.MODEL,
        put(tmp_path / "in", frames(1)),
        "--out",
        tmp_path / "a.csv",
    ]
    result(*command)
    for file in (tmp_path / ".a.csv.skytile").iterdir():
        file.write_bytes(b"\x00junk")
    for _ in ("the flight's table", "the image"):
        assert "run the command again" in job(*command)[2]
    assert result(*command)["detections"] == 4


@pytest.fixture(scope="module")
def cluster():
    with ray_cluster(2) as running_cluster:
        yield running_cluster.environment | {"RAY_ADDRESS": running_cluster.address}


def test_ray_gives_the_local_bytes_after_a_kill(tmp_path, cluster, log):
    put(tmp_path / "in", frames(10) | {"b/9cut.png": png(BOXES)[:200]})
    command = [LOGGED, tmp_path / "in", "--tile=128", "--batch=8", "--json", "--out"]
    local = json.loads(job("predict", *command, tmp_path / "local.csv")[1])
    log()

    # Workers have the cluster's environment, so the model's file carries these settings.
    settings = {"SQUARES_LOG": os.environ["SQUARES_LOG"], "SQUARES_PAUSE": "0.3"}
    text = f"import os\nos.environ.update({settings})\n" + (ROOT / squares.__file__).read_text()
    command[0] = f"{put(tmp_path, {'own.py': text.encode()})}/own.py:Logged"
    program = [sys.executable, ROOT / "jobs/predict.py", *command, tmp_path / "ray.csv"]
    with running(program, tmp_path / "killed.log", env=cluster) as first:
        wait_until(lambda: list(tmp_path.glob(".ray.csv.skytile/" + "?" * 32)), "one image")
        kill_tree(first)
    assert not (tmp_path / "ray.csv").exists()
    assert set(log()) == {"built", "8"}

    done = run_job("predict", *command, tmp_path / "ray.csv", env=cluster)
    assert done.returncode == 0, done.stderr
    on_ray = json.loads(done.stdout.splitlines()[-1])
    assert 0 < on_ray["new_images"] < 10
    assert on_ray["set_aside"] == local["set_aside"] != {}
    assert (tmp_path / "ray.csv").read_bytes() == (tmp_path / "local.csv").read_bytes()
    assert 0 < log().count("built") <= 2


def test_a_workers_error_is_a_message(tmp_path, cluster):
    put(tmp_path, {"a.png": png([]), "own.py": b"class Own:\n def __init__(self): 1 / 0"})
    done = run_job(
        "predict", f"{tmp_path}/own.py:Own", tmp_path, "--out", tmp_path / "a.csv", env=cluster
    )
    assert (done.returncode, "cannot build Own" in done.stderr) == (1, True), done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("device", "resources", "expected"),
    [
        ("auto", {"CPU": 8}, False),
        ("auto", {"GPU": 1}, True),
        ("auto", {"CPU": 8, "can_add_gpus": 1}, True),
        ("cpu", {"GPU": 1, "can_add_gpus": 1}, False),
        ("cuda", {}, True),
    ],
)
def test_gpus_are_asked_for_where_the_cluster_has_or_can_add_them(device, resources, expected):
    assert wants_gpus(device, resources) == expected
