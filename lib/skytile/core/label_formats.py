"""The values of `--label-format`: a format's name, then which way to read it, if it has several."""

LABEL_FORMATS = (
    "yolo",
    "yolo-obb",
    "yolo-polygon",
    "yolo-pose",
    "coco",
    "voc",
    "dota",
    "visdrone",
    "labelme",
    "geojson",
    "table",
    "table-xyxy",
    "table-xywh",
    "table-centre",
)
