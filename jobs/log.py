"""List a dataset's snapshots, and what each changed."""

from _launch import launch

if __name__ == "__main__":
    launch(__file__)
