"""Shards, manifests and snapshots: the format on disk, written and read."""
