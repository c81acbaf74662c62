"""plan: choose windows, clip objects and fill shards, with no pixels."""
