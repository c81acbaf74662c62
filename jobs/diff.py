"""Show what differs between two snapshots."""

from _launch import launch

if __name__ == "__main__":
    launch(__file__)
