"""Measure from pixels how much of val and test also shows in train."""

from _launch import launch

if __name__ == "__main__":
    launch(__file__)
