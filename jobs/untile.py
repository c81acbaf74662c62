"""Turn labels made on tiles into labels of the full sources."""

from _launch import launch

if __name__ == "__main__":
    launch(__file__)
