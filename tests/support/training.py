"""Running the training jobs in this process, which imports PyTorch only once."""

import contextlib
import io
import json

from skytile.commands import main

TINY = ["--model=nano", "--weights=none", "--batch=4", "--device=cpu"]


def job(*arguments):
    """Exit code, stdout and stderr."""
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            main(list(map(str, arguments)))
        except SystemExit as stop:
            return stop.code, out.getvalue(), err.getvalue()


def result(*arguments):
    code, out, err = job(*arguments, "--json")
    assert code == 0, err
    return json.loads(out)
