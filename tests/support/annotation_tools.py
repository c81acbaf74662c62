"""Run by the Python in SKYTILE_TEST_TOOLS: takes an exported folder through a tool's own code.

    annotation_tools.py cvat|label-studio FOLDER OUT

Each folder in OUT is what one of the tool's exporters gives back once all is accepted as it is.
"""

import json
import sys
from pathlib import Path


def cvat(folder, out):
    """Datumaro is the library behind CVAT's formats."""
    import datumaro

    dataset = datumaro.Dataset.import_from(str(folder), "cvat")
    for name in ("cvat", "coco_instances", "voc"):
        dataset.export(str(out / name), name, **({"label_map": "source"} if name == "voc" else {}))


def label_studio(folder, out):
    from label_studio_sdk.converter import Converter
    from label_studio_sdk.label_interface import LabelInterface

    config = (folder / "config.xml").read_text()
    interface, tasks = LabelInterface(config), json.loads((folder / "tasks.json").read_text())
    interface.validate()
    for number, task in enumerate(tasks, 1):
        [guess] = task.pop("predictions", None) or task["annotations"]
        errors = interface.validate_prediction({"score": 0, "model_version": ""} | guess, True)
        assert interface.validate_task(task)
        assert not errors, errors
        name = task["data"]["image"].rpartition("/")[2]
        # As it names an upload
        task["data"]["image"] = f"/data/upload/7/{number:08x}-{name}"
        done = {"id": number, "completed_by": 1, "was_cancelled": False, "result": guess["result"]}
        task |= {"id": number, "annotations": [done]}
    (out / "JSON").mkdir(parents=True)
    (out / "JSON/result.json").write_text(json.dumps(tasks))
    converter = Converter(config, str(folder), download_resources=False)
    for name in ("JSON_MIN", "COCO", "YOLO"):
        converter.convert(str(out / "JSON/result.json"), str(out / name), name, is_dir=False)


if __name__ == "__main__":
    {"cvat": cvat, "label-studio": label_studio}[sys.argv[1]](*map(Path, sys.argv[2:]))
