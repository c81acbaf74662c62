"""Write the sample flights into a folder."""

from _launch import launch

if __name__ == "__main__":
    launch(__file__)
