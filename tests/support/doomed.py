"""Runs a job on a disk that fails one call in ten, and kills it at the nth change to that disk.

usage: doomed.py SEED N JOB ARGUMENTS...
A job with fewer changes is killed at its last, and 0 spares it.
"""

import errno
import itertools
import os
import random
import signal
import sys

from skytile.commands import main

rng, calls = random.Random(sys.argv[1]), itertools.count(1)
fatal_call = int(sys.argv[2])


def unreliable(function):
    def call(*arguments, **options):
        is_last = str(arguments[-1]).endswith("README.md")
        if next(calls) == fatal_call or (fatal_call and is_last):
            os.kill(os.getpid(), signal.SIGKILL)
        if rng.random() < 0.1:
            code = rng.choice([errno.EIO, errno.ENOSPC, errno.ESTALE])
            raise OSError(code, os.strerror(code))
        return function(*arguments, **options)

    return call


if __name__ == "__main__":
    from skytile.storage import local

    class Disk:
        """The `os` that the local store sees. Numba's cache and Python keep the real one."""

        def __getattr__(self, name):
            changes = name in ("writev", "replace", "link", "makedirs", "remove")
            return unreliable(getattr(os, name)) if changes else getattr(os, name)

    local.os = Disk()
    main(sys.argv[3:])
