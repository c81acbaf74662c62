"""Run by the Python in SKYTILE_TEST_PEERS: builds Ultralytics networks, and says what they find.

    ultralytics_peer.py FOLDER SIDE IMAGE,IMAGE... NAME[+nms]...

Each network comes from its yaml, with seeded weights that are scaled until about 20 anchors in an
image's sample score over 0.25. It leaves NAME.pt, NAME.onnx, and NAME.json with each image's boxes.
"""

import json
import os
import shutil
import sys
from pathlib import Path

os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false")

import numpy as np
import torch
from PIL import Image
from ultralytics import YOLO
from ultralytics.data.augment import LetterBox


def calibrated(name, sample, images):
    torch.manual_seed(0)
    model = YOLO(f"{name}.yaml")
    network, head = model.model, model.model.model[-1]
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1
            # Small activations keep a random network from magnifying rounding errors.
            layer.weight.data.fill_(0.3)
    logits = {}
    for branch in (getattr(head, part, None) for part in ("cv3", "one2one_cv3")):
        for level in branch or ():
            level[-1].register_forward_hook(lambda layer, _, out: logits.update({layer: out}))
    with torch.no_grad():
        network.train()(sample)
        for layer, out in logits.items():
            best = (out - layer.bias[:, None, None]).amax(1).flatten()
            best = best.sort(descending=True).values[::images]
            gain = 3.6 / (best[7] - best[40])
            layer.weight *= gain
            layer.bias.fill_(-1.1 - gain * best[7])
            layer._forward_hooks.clear()
    return model


def main(folder, side, images, *names):
    torch.set_num_threads(1)
    side, images = int(side), images.split(",")
    pictures = [np.array(Image.open(image).convert("RGB")) for image in images]
    crops = [
        picture[top : top + side, left : left + side]
        for picture in pictures
        for top in range(0, picture.shape[0], 3 * side // 2)
        for left in range(0, picture.shape[1], 3 * side // 2)
    ]
    padded = np.stack([LetterBox(side)(image=crop) for crop in crops])
    sample = torch.from_numpy(padded).permute(0, 3, 1, 2) / 255
    for name in names:
        file = Path(folder, f"{name}.pt")
        calibrated(name.partition("+")[0], sample, len(images)).save(file)
        options = {"imgsz": side} | ({"nms": True} if "+nms" in name else {})
        options |= {"nms": False} if "+end" in name else {}
        shutil.move(
            YOLO(file).export(format="onnx", simplify=False, **options), file.with_suffix(".onnx")
        )
        found = {}
        for image in images:
            [result] = YOLO(file).predict(image, conf=0.25, rect=False, **options)
            boxes = result.boxes or result.obb
            shapes = boxes.xyxy if result.obb is None else boxes.xyxyxyxy.flatten(1)
            found[Path(image).name] = torch.column_stack([shapes, boxes.conf, boxes.cls]).tolist()
        file.with_suffix(".json").write_text(json.dumps(found))


if __name__ == "__main__":
    main(*sys.argv[1:])
