"""A drawn survey of herds with true positions, and a MODEL that finds its magenta animals."""

import math
from dataclasses import replace
from itertools import combinations

import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from skytile.core.blob import MemoryBlob
from skytile.detection.counting import count, description_of
from skytile.detection.counting.ground import ground_of
from skytile.detection.counting.ties import ties_of
from skytile.detection.detections import Detections
from skytile.detection.inference import Detected
from skytile.images import probe
from skytile.overlap.graph import Graph
from support.cameras import rotation
from support.drawn import HOME, Pilot, Survey, stripped
from support.squares import boxes_of

MODEL = f"{__file__}:detect"
APART_M, LENGTH_M = 2, 1.0


def detect(images):
    masks = (image[..., ::2].min(2).astype(int) - image[..., 1] > 90 for image in images)
    return [(boxes, [0.9] * len(boxes), ["cow"] * len(boxes)) for boxes in map(boxes_of, masks)]


def _herds(random, count, reach_m):
    """Of 30, in which each animal stands APART_M from another, and no nearer to any."""
    animals = np.empty((0, 2))
    while len(animals) < count:
        first = len(animals) // 30 * 30
        new = random.uniform(-reach_m, reach_m, 2)
        if first < len(animals):
            angle = random.uniform(0, 2 * np.pi)
            step = APART_M * np.array([math.cos(angle), math.sin(angle)])
            new = animals[random.integers(first, len(animals))] + step
        if np.hypot(*(animals - new).T).min(initial=9) > APART_M - 1e-6:
            animals = np.vstack([animals, new])
    return animals


def draw_herds(
    folder, kind="nadir", *, seed=0, count=300, frames=40, ground=None, missed=0, move_m=0
):
    """Returns the survey, and metres east and north of each animal.

    Files state GPS with 2 m of noise, headings with 4 degrees, and heights that are 5% off both
    as a whole and one by one. Of `kind`, "obliques" tilts every third frame by 30 to 40 degrees,
    "unstated obliques" also drops the gimbal's angles, and "no GPS" all metadata.
    """
    random = np.random.default_rng(seed)
    pilot = Pilot(random, frames, (960, 720))
    shots = pilot.survey(overlap=(0.65, 0.55))
    animals = _herds(random, count, 0.3 * np.ptp([shot.camera.at for shot in shots], axis=0).min())
    for n, shot in enumerate(shots):
        camera, (yaw, pitch, roll) = shot.camera, shot.gimbal
        if "obliques" in kind and n % 3 == 0:
            tilt = random.uniform(30, 40)
            camera, pitch = replace(camera, turn=camera.turn @ rotation(0, tilt, 0)), pitch + tilt
        seen = random.normal(animals, move_m)[random.random(count) >= missed]
        shots[n] = replace(
            shot,
            camera=camera,
            fix=tuple(random.normal(camera.at, 2)),
            height_m=camera.height_m * random.normal(1.05, 0.05),
            gimbal=None if "unstated" in kind else (random.normal(yaw, 4), pitch, roll),
            stamp=lambda image, _, camera=camera, seen=seen: _paint(image, camera, seen),
        )
    shots = stripped(shots) if kind == "no GPS" else shots
    return Survey(shots, folder, pilot, seed, ground), animals


def _paint(image, camera, animals):
    # Real ground has pink flags and tarpaulins.
    image[..., 1] = np.maximum(image[..., 1], image[..., ::2].min(2).clip(50) - 50)
    ring = np.exp(2j * np.pi * np.arange(8) / 8).view(float).reshape(-1, 2) * LENGTH_M / 2
    for outline in camera.to_pixels(animals[:, None] + ring) - 0.5:
        cv2.fillConvexPoly(image, np.int32(outline * 16), (255, 0, 255), shift=4)


def metres(features):
    """East and north of HOME, as `drawn` writes its fixes."""
    degrees = np.array([feature["geometry"]["coordinates"] for feature in features])
    return (degrees - HOME[::-1]) * [111_500 * math.cos(math.radians(HOME[0])), 111_200]


def misses_m(features, animals):
    """Each against an animal of its own, as the nearest one in a herd is never far."""
    distances = cdist(metres(features), animals)
    return distances[linear_sum_assignment(distances**2)]


def disagreements_m(folder):
    """For each pair of frames that OpenCV's SIFT matches, the median distance between the two
    positions of its points: by the stated poses, and by the refined ones."""
    paths, sift = sorted(folder.glob("*.[jJ][pP][gG]")), cv2.SIFT_create()
    blobs = [MemoryBlob(path.read_bytes()) for path in paths]
    features = [sift.detectAndCompute(cv2.imread(str(path), 0), None) for path in paths]
    images = [
        Detected(
            path.name,
            probe(blob),
            Detections.named([0, 0, 1, 1], 1, ["a"]),
            description_of(blob, probe(blob)),
        )
        for path, blob in zip(paths, blobs, strict=True)
    ]
    stated = ground_of([image.header for image in images], ties_of(Graph.joined([]), {}))
    found = {stated: [], count(images).ground: []}
    for a, b in combinations(range(len(paths)), 2):
        matches = cv2.BFMatcher().knnMatch(features[a][1], features[b][1], k=2)
        clear = [best for best, second in matches if best.distance < 0.75 * second.distance]
        if len(clear) < 15:
            continue
        ours = np.array([features[a][0][match.queryIdx].pt for match in clear]) + 0.5
        theirs = np.array([features[b][0][match.trainIdx].pt for match in clear]) + 0.5
        inliers = cv2.findHomography(ours, theirs, cv2.RANSAC, 3)[1].ravel() > 0
        for ground, distances in found.items() if inliers.sum() >= 15 else ():
            rows = np.ones(inliers.sum(), int)
            here, there = (
                ground.located(rows * a, ours[inliers]),
                ground.located(rows * b, theirs[inliers]),
            )
            apart = here[0] - there[0]
            distances.append(np.median(abs(apart)))
    return list(found.values())
