"""Bring DEST up to date with SOURCE. With no arguments, tile.yaml names them."""

from _launch import launch

if __name__ == "__main__":
    launch(__file__)
