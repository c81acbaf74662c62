"""The names of a dataset's files. Nothing with another name is ever overwritten or deleted."""

import re

CARD = "README.md"
FEATURES = "manifests/features"
SHARD_SUFFIXES = {"webdataset": "tar", "parquet": "parquet"}  # by --format
_HASH = "[0-9a-f]{32}"
_SHARD_SUFFIX = "|".join(SHARD_SUFFIXES.values())
_OWN_SUFFIXES = ("json", "parquet", "tag", "bin", *SHARD_SUFFIXES.values())
SNAPSHOT = re.compile(r"snapshots/(\d{6,})\.json")
TAG_NAME = r"[A-Za-z][A-Za-z0-9_.-]{0,99}"
TAG = re.compile(rf"snapshots/({TAG_NAME})\.tag")
CLAIM = re.compile(rf"claims/(\d+|prune)-{_HASH}\.json")
DATA_FILE = re.compile(
    rf"shards/(train|val|test|unlabelled)/{_HASH}\.({_SHARD_SUFFIX})"
    rf"|manifests/(tiles|sources|graph)/{_HASH}\.parquet|{FEATURES}/{_HASH}\.bin"
)
_OWN_FILE = re.compile(
    f"(^|/)({SNAPSHOT.pattern}|{TAG.pattern}|{CLAIM.pattern}|{DATA_FILE.pattern})$"
)


def snapshot_path(number: int) -> str:
    return f"snapshots/{number:06d}.json"


def tag_path(name: str) -> str:
    return f"snapshots/{name}.tag"


def shard_path(name: str, split: str, shard_format: str) -> str:
    return f"shards/{split}/{name}.{SHARD_SUFFIXES[shard_format]}"


def tiles_manifest_path(name: str) -> str:
    return f"manifests/tiles/{name}.parquet"


def sources_manifest_path(name: str) -> str:
    return f"manifests/sources/{name}.parquet"


def graph_manifest_path(name: str) -> str:
    return f"manifests/graph/{name}.parquet"


def features_path(name: str) -> str:
    return f"{FEATURES}/{name}.bin"


def name_in(path: str) -> str:
    """A shard and its manifest have the same name."""
    return path.rpartition("/")[2].partition(".")[0]


def is_own_file(path: str) -> bool:
    """Whether this is a file of some dataset, wherever that lies."""
    return path.endswith(_OWN_SUFFIXES) and bool(_OWN_FILE.search(path))
