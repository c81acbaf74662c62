"""The data.yaml of Ultralytics and Roboflow: class names, and where each split is."""

from typing import Any

from skytile.labels import paths
from skytile.labels.formats.class_list import in_order
from skytile.labels.label_file import LabelFile
from skytile.labels.limits import MAX_YAML_BYTES
from skytile.labels.records import Format, ParsedFile


def read(file: LabelFile) -> ParsedFile | None:
    settings = _load(file)
    # A pose model's own YAML has `kpt_shape` too.
    posed = "kpt_shape" in settings and paths.stem_of(file.path) == "data"
    if not (posed or "names" in settings or {"train", "val"} <= settings.keys()):
        return None
    splits = {
        split: [each for each in _as_list(value) if isinstance(each, str)]
        for key, value in settings.items()
        if (split := paths.split_named(key))
    }
    classes = _classes(file, settings)
    return ParsedFile(file.path, classes=classes, keypoints="kpt_shape" in settings, splits=splits)


def _load(file: LabelFile) -> dict[str, Any]:
    import yaml

    file.check_size(MAX_YAML_BYTES)
    try:
        # BaseLoader leaves `no` and `010` as text, and never copies what an alias points at.
        document = yaml.load(file.text, yaml.BaseLoader)
    except RecursionError:
        raise file.unparsed(None, "is nested too deeply; write it again") from None
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        mark = getattr(error, "problem_mark", None)
        cause = getattr(error, "problem", "a character that YAML forbids")
        raise file.unparsed(
            mark and mark.line + 1, f"is not valid YAML ({cause}); mend it"
        ) from None
    if not isinstance(document, dict):
        return {}
    return {key.strip().lower(): value for key, value in document.items()}


def _classes(file: LabelFile, settings: dict[str, Any]) -> tuple[str, ...] | None:
    names = settings.get("names")
    if not names or (isinstance(names, str) and paths.is_class_list(names)):
        return None
    pairs = names.items() if isinstance(names, dict) else enumerate(names)
    by_number = {
        int(number): name.strip()
        for number, name in pairs
        if str(number).isdecimal() and len(str(number)) < 10 and isinstance(name, str) and name
    }
    if isinstance(names, str) or len(by_number) != len(names):
        raise file.error(None, "'names' is not a list of names; write it as `names: [car, bus]`")
    return in_order(file, by_number)


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


FORMAT = Format((".yaml", ".yml"), read)
