"""A detector of Hugging Face `transformers`, run as its own pipeline runs it."""

import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub import try_to_load_from_cache

from skytile.core.arrays import Bytes
from skytile.core.errors import SkytileError, UsageError
from skytile.core.extras import extra
from skytile.core.hashing import digest
from skytile.detection.detections import Detections
from skytile.detection.devices import DETECTING_ADVICE, memory_reported, placed
from skytile.detection.models.protocol import Loaded, Model, Placement, by_size, class_names
from skytile.recipe import Recipe
from skytile.storage import open_store

_TILE_PX = 640


@dataclass(frozen=True, slots=True)
class _Pretrained:
    name: str
    files: Mapping[str, bytes]  # of a folder; each worker fetches a hub's model for itself

    @contextmanager
    def opened(self) -> Iterator[str]:
        """What `from_pretrained` takes. Its failures become messages."""
        transformers.logging.set_verbosity_error()  # type: ignore[no-untyped-call]
        transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
        with tempfile.TemporaryDirectory() as folder, extra("hf"):
            for name, data in self.files.items():
                Path(folder, name).write_bytes(data)
            try:
                yield folder if self.files else self.name
            except (ImportError, SkytileError):
                raise
            except Exception as error:  # the hub's client and each model raise their own kinds
                cause = str(error).replace(folder, self.name).strip().partition("\n")[0]
                raise SkytileError(f"cannot load hf:{self.name}: {cause}") from error


def open_pretrained(
    name: str, classes: Sequence[str] | None, options: Mapping[str, Any] | None
) -> Model:
    pretrained = _Pretrained(name, _files_at(name, options))
    with pretrained.opened() as location:
        config = transformers.AutoConfig.from_pretrained(location, trust_remote_code=False)
        if type(config) not in transformers.MODEL_FOR_OBJECT_DETECTION_MAPPING:
            raise UsageError(f"hf:{name} is a {config.model_type}, which is no object detector")
        size = dict(_processor(location).size)
        # The hub's cache names a file by the commit that it came from.
        commit = pretrained.files or try_to_load_from_cache(name, "config.json")
    names = class_names([str(config.id2label[k]) for k in sorted(config.id2label)], classes)
    # Windows of the size that the processor resizes to keep every pixel.
    side = size.get("shortest_edge") or _TILE_PX
    tile = [size.get(key) or size.get(f"max_{key}") or side for key in ("width", "height")]
    version = digest(*pretrained.files.values()) if pretrained.files else digest(commit)
    return Model(partial(_load, pretrained, names), version, names, Recipe(tile=(tile[0], tile[1])))


def _files_at(name: str, options: Mapping[str, Any] | None) -> dict[str, bytes]:
    if "://" not in name and not os.path.isdir(os.path.expanduser(name)):
        return {}
    store = open_store(name, options)
    listed = sorted(store.list(deep=False))
    if "config.json" not in listed:
        raise SkytileError(f"{store.url} has no config.json; name what `save_pretrained` wrote")
    wanted = (path for path in listed if path.endswith((".json", ".safetensors")))
    return {path: store.read(path) for path in wanted}


def _processor(location: str) -> Any:
    return transformers.AutoImageProcessor.from_pretrained(location, trust_remote_code=False)


def _load(pretrained: _Pretrained, names: tuple[str, ...], place: Placement) -> Loaded:
    device = placed(place.device, place.cores)
    with pretrained.opened() as location:
        processor = _processor(location)
        network = transformers.AutoModelForObjectDetection.from_pretrained(
            location, trust_remote_code=False
        )
    network.to(device).eval()

    def detect(images: Sequence[Bytes]) -> list[Detections]:
        with torch.inference_mode(), memory_reported(DETECTING_ADVICE):
            inputs = processor(list(images), input_data_format="channels_last", return_tensors="pt")
            results = processor.post_process_object_detection(
                network(**inputs.to(device, network.dtype)),
                threshold=place.min_score,
                target_sizes=[image.shape[:2] for image in images],
            )
        columns = ([each[k].tolist() for k in ("boxes", "scores", "labels")] for each in results)
        return [Detections.of(xyxy, score, label, names) for xyxy, score, label in columns]

    return Loaded(by_size(detect), device.type == "cuda")
