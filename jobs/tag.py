"""Name a snapshot, which keeps it from prune."""

from _launch import launch

if __name__ == "__main__":
    launch(__file__)
