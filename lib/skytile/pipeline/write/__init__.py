"""write: cut tiles and write shards, in one task."""
