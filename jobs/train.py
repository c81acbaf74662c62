"""Train YOLOX on a dataset's shards."""

from _launch import launch

if __name__ == "__main__":
    launch(__file__)
