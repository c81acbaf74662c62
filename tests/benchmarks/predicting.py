"""`predict` beside sahi and the bare network, its memory, and a real model on a cluster.

    python tests/benchmarks/predicting.py [peers] [memory] [cluster]

SKYTILE_TEST_PEERS names a Python with ultralytics and sahi. SKYTILE_TEST_YOLO may name a
yolo11n.pt that has its .onnx beside it; without it, the network is built with seeded weights.
"""

import json
import os
import shutil
import sys
from pathlib import Path

from corpus import flights, resaved
from harness import SCRATCH, header, job, real_data, row, run_cases, seconds_of, timed

from support.cluster import ray_cluster
from support.flights import ROOT, put
from support.s3 import s3_server

FRAMES, SIZE, WINDOWS, MIN_SCORE = 12, (3600, 2700), 42, 0.25

SAHI = """
import glob, sys
from sahi import AutoDetectionModel
from sahi.predict import get_sliced_prediction
model = AutoDetectionModel.from_pretrained(
    "ultralytics", model_path=sys.argv[1], confidence_threshold=float(sys.argv[3]), device="cpu"
)
windows = dict(slice_height=640, slice_width=640, perform_standard_pred=False, verbose=0)
print(sum(
    len(get_sliced_prediction(path, model, **windows).object_prediction_list)
    for path in sorted(glob.glob(sys.argv[2] + "/*/*.jpg"))
))
"""
# At its fastest here: a window on each core.
NETWORK = """
import os, sys, numpy, onnxruntime
from concurrent.futures import ThreadPoolExecutor
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session = onnxruntime.InferenceSession(sys.argv[1], options)
window = {"images": numpy.random.default_rng(0).random((1, 3, 640, 640), "f4")}
with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
    list(pool.map(lambda _: len(session.run(None, window)), range(int(sys.argv[2]))))
"""
NOTHING = b"f = lambda images: [([[9, 9, 30, 30]], [0.9], ['a']) for _ in images]"


def weights(frames):
    if "SKYTILE_TEST_YOLO" in os.environ:
        return Path(os.environ["SKYTILE_TEST_YOLO"])
    images = ",".join(map(str, sorted(frames.glob("*/*.jpg"))[:5]))
    peer = ROOT / "tests/support/ultralytics_peer.py"
    timed([os.environ["SKYTILE_TEST_PEERS"], peer, SCRATCH, 640, images, "yolo11n"], cwd=SCRATCH)
    return SCRATCH / "yolo11n.pt"


def peers():
    with flights(resaved("JPEG", SIZE, quality=92), FRAMES) as frames:
        torch_file = weights(frames)
        onnx_file = torch_file.with_suffix(".onnx")
        flags = ["--out", SCRATCH / "found.json", f"--min-score={MIN_SCORE}"]
        ours = job("predict", onnx_file, frames, *flags)
        header("Whole process", "s", "Against skytile", "Peak MB", "Detections")
        row("skytile, ONNX", ours.seconds, 1.0, round(ours.peak_mb), ours.result["detections"])
        alone = timed([sys.executable, "-c", NETWORK, onnx_file, FRAMES * WINDOWS])
        row(
            "The network alone",
            alone.seconds,
            alone.seconds / ours.seconds,
            round(alone.peak_mb),
            "",
        )
        for file in (onnx_file, torch_file):
            command = [os.environ["SKYTILE_TEST_PEERS"], "-c", SAHI, file, frames, MIN_SCORE]
            run = timed(command, env=os.environ | {"YOLO_AUTOINSTALL": "false"})
            cells = run.seconds, run.seconds / ours.seconds, round(run.peak_mb)
            row(f"sahi, {file.suffix}", *cells, run.output.split()[-1])


def memory():
    files, model = resaved("JPEG", SIZE, quality=92), put(SCRATCH, {"own.py": NOTHING}) / "own.py"
    header("Frames", "Peak MB")
    for count in (25, 100, 400):
        with flights(files, count, per_flight=25) as frames:
            run = job("predict", f"{model}:f", frames, "--out", SCRATCH / f"{count}.parquet")
        row(count, round(run.peak_mb))


def cluster():
    """DETR takes seconds for a window on a core, so each frame is given whole."""
    (SCRATCH / "s3").mkdir()
    with s3_server(SCRATCH / "s3") as s3, ray_cluster(2, environment=s3.environment) as ray:
        os.environ.update(s3.environment)
        bucket, cars = s3.new_bucket(), sorted((real_data() / "cars").glob("*.jpg"))
        put(f"{bucket}/cars", {file.name: file.read_bytes() for file in cars})
        for folder in ("jobs", "lib"):
            shutil.copytree(ROOT / folder, SCRATCH / "checkout" / folder)
        command = ["python", "jobs/predict.py", "hf:facebook/detr-resnet-50", f"{bucket}/cars"]
        command += ["--out", f"{bucket}/found.parquet", "--mode=whole", "--json"]
        header("MinIO", "s", "Images", "New", "Detections", "Objects")
        for _ in range(2):
            done = []
            place = {"options": ["--working-dir", "."], "folder": SCRATCH / "checkout"}
            seconds = seconds_of(lambda: done.append(ray.submit(*command, **place)))  # noqa: B023
            assert done[0].returncode == 0, done[0].stdout
            [result] = (json.loads(x) for x in done[0].stdout.splitlines() if x.startswith("{"))
            keys = "images", "new_images", "detections", "objects"
            row(s3.is_minio, seconds, *(result[key] for key in keys))


if __name__ == "__main__":
    run_cases({"peers": peers, "memory": memory, "cluster": cluster})
