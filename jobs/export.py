"""Write a dataset as the folders that other trainers read."""

from _launch import launch

if __name__ == "__main__":
    launch(__file__)
