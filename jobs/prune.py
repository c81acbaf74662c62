"""Delete old snapshots, and the files that only they use."""

from _launch import launch

if __name__ == "__main__":
    launch(__file__)
