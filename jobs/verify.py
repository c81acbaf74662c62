"""Check a dataset's shards and manifests, and rebuild damaged ones."""

from _launch import launch

if __name__ == "__main__":
    launch(__file__)
