"""Write one self-contained page about a dataset."""

from _launch import launch

if __name__ == "__main__":
    launch(__file__)
