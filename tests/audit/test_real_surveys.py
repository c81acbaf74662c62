"""Leaks on real flights, by the audit and by OpenCV's SIFT, which shares no code with it."""

import shutil
from functools import cache

import cv2
import numpy as np
import pytest

import skytile
from skytile.audit import audit


@cache
def sift(path):
    return cv2.SIFT_create(800).detectAndCompute(cv2.imread(str(path), cv2.IMREAD_GRAYSCALE), None)


@cache
def homography(source, target):
    (points, ours), (others, theirs) = sift(source), sift(target)
    pairs = cv2.BFMatcher().knnMatch(ours, theirs, k=2)
    good = [best for best, second in pairs if best.distance < 0.75 * second.distance]
    if len(good) < 12:
        return None
    ends = np.float32([(points[m.queryIdx].pt, others[m.trainIdx].pt) for m in good])
    matrix, inliers = cv2.findHomography(ends[:, 0], ends[:, 1], cv2.RANSAC, 4)
    sound = matrix is not None and 0.2 < np.linalg.det(matrix[:2, :2]) < 5
    return matrix if sound and inliers.sum() >= 12 else None


def leak_by_sift(data, folder):
    """Of val and test together."""
    masks = {"train": {}, "val": {}, "test": {}}
    for row in data.tiles.to_pylist():
        mask = masks[row["split"]].setdefault(
            folder / row["source"], np.zeros((300, 400), np.uint8)
        )
        mask[row["y"] : row["y"] + row["height"], row["x"] : row["x"] + row["width"]] = 1
    leaked = total = 0
    for path, mask in (masks["val"] | masks["test"]).items():
        seen = np.zeros_like(mask)
        for other, theirs in masks["train"].items():
            if seen[mask > 0].mean() < 0.9 and (matrix := homography(other, path)) is not None:
                seen |= cv2.warpPerspective(theirs, matrix, (400, 300))
        leaked, total = leaked + (seen & mask).sum(), total + mask.sum()
    return leaked / max(total, 1)


def tiled(frames, folder, **settings):
    (folder / "in").mkdir()
    random = np.random.default_rng(0)
    for frame in frames.iterdir():
        shutil.copy(frame, folder / "in")
        rows = (f"0 {x} {y} 0.04 0.04\n" for x, y in random.uniform(0.1, 0.9, (8, 2)))
        (folder / "in" / frame.name).with_suffix(".txt").write_text("".join(rows))
    skytile.tile(str(folder / "in"), str(folder / "out"), **settings)
    return skytile.open(str(folder / "out"))


SURVEYS = ["brighton_beach", "caliterra", "garfield"]


@pytest.mark.parametrize("name", SURVEYS)
def test_a_split_by_image_leaks_more_than_half(real_data, tmp_path, name):
    frames = real_data / "surveys" / name
    data = tiled(frames, tmp_path, split_by="image")
    assert min(audit(data, sample=2).leaked.values()) > 0.5
    assert leak_by_sift(data, frames) > 0.5


@pytest.mark.parametrize("tile", [640, 96])
@pytest.mark.parametrize("name", SURVEYS)
def test_auto_leaks_under_two_percent(real_data, tmp_path, name, tile):
    frames = real_data / "surveys" / name
    data = tiled(frames, tmp_path, tile=tile, background="all")
    assert data.shards("val") or name != "brighton_beach"
    assert max(audit(data).leaked.values()) < 0.02
    assert leak_by_sift(data, frames) < 0.02
