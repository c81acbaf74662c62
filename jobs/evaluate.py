"""Measure AP on a split's full sources."""

from _launch import launch

if __name__ == "__main__":
    launch(__file__)
