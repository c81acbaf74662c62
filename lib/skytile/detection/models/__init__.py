"""The kinds of MODEL. Each is imported only when it is used, as each needs its own packages."""

import re
from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any

from skytile.core.errors import UsageError
from skytile.core.extras import extra
from skytile.detection.models.protocol import Detector, Loaded, Model, Placement
from skytile.storage import file_at, normalize_url, open_store

__all__ = ["Detector", "Loaded", "Model", "Placement", "open_model"]

_FUNCTION = re.compile(r".+\.py(:[^/]*)?")
_NOT_LOADED = {
    ".pt": "is a pickle, which could run code, so it is not loaded. If it is Ultralytics', run "
    "`yolo export model={0} format=onnx`, and name the .onnx file",
    ".pth": "holds weights but no class names; make a RUN of it with `skytile train DEST --out RUN "
    "--weights {0} --steps 0`, or export it as ONNX",
}


def open_model(
    model: object, classes: Sequence[str] | None = None, options: Mapping[str, Any] | None = None
) -> Model:
    """`model` is MODEL as the command line takes it, or a function, or a class."""
    if not isinstance(model, str | PathLike):
        from skytile.detection.models.function import from_object

        return from_object(model, classes)
    location = normalize_url(model) if not str(model).startswith("hf:") else str(model)
    if location.startswith("hf:") and not location.startswith("hf://"):  # which is fsspec's
        with extra("hf"):
            from skytile.detection.models.hugging_face import open_pretrained

        return open_pretrained(location.removeprefix("hf:"), classes, options)
    if _FUNCTION.fullmatch(location):
        from skytile.detection.models.function import from_file

        return from_file(location, classes)
    suffix = "." + location.lower().rpartition(".")[2]
    if suffix in _NOT_LOADED:
        raise UsageError(f"{location} {_NOT_LOADED[suffix].format(location)}")
    if suffix == ".onnx":
        with extra("onnx"):
            from skytile.detection.models.onnx_file import open_onnx

        return open_onnx(*file_at(location, options), classes)
    with extra("train"):
        from skytile.detection.models.run import open_run

    return open_run(open_store(location, options), classes)
