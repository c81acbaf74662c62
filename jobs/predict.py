"""Detect objects on full images."""

from _launch import launch

if __name__ == "__main__":
    launch(__file__)
