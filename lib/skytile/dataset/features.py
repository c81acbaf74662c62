"""The fields of a record, as Arrow types and as Hugging Face declares them."""

from typing import Any

import pyarrow as pa

_NUMBERS = pa.list_(pa.float64())
_BOXES = pa.list_(_NUMBERS)

# The same for every dataset, so that shards of any age can be read as one table.
RECORD = pa.struct(
    {
        "source": pa.string(),
        "flight": pa.string(),
        "x": pa.int64(),
        "y": pa.int64(),
        "width": pa.int64(),
        "height": pa.int64(),
        "scale": pa.float64(),
        "objects": pa.struct(
            {
                "bbox": _BOXES,
                "category": pa.list_(pa.int64()),
                "id": pa.list_(pa.int64()),
                "visible": _NUMBERS,
                "difficult": pa.list_(pa.bool_()),
                "segmentation": pa.list_(_BOXES),
                "corners": _BOXES,
                "point": _BOXES,
            }
        ),
        "ignored": pa.struct({"bbox": _BOXES}),
        "padding": pa.list_(pa.int64()),
        "crs": pa.string(),
        "transform": _NUMBERS,
    }
)
IMAGE = pa.struct({"bytes": pa.binary(), "path": pa.string()})
ROW = pa.struct([("key", pa.string()), ("image", IMAGE), *RECORD])


def dtype_name(kind: pa.DataType) -> str:
    return "image" if kind == IMAGE else "float64" if kind == pa.float64() else str(kind)


def as_feature(kind: pa.DataType) -> Any:
    """The form that a Parquet file's `huggingface` metadata takes."""
    if kind == IMAGE:
        return {"_type": "Image"}
    if pa.types.is_struct(kind):
        return {field.name: as_feature(field.type) for field in kind}
    if pa.types.is_list(kind):
        return [as_feature(kind.value_type)]
    return {"dtype": dtype_name(kind), "_type": "Value"}
