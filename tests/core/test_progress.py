import sys
import time

import pytest

from skytile.core import progress


@pytest.mark.parametrize("terminal", [False, True])
def test_a_slow_rate_keeps_its_unit_in_place(terminal, capsys, monkeypatch):
    now = [time.time()]
    monkeypatch.setattr("tqdm.std.time", lambda: now[0])
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    with progress.bar("Training", 10, "steps") as advance:
        now[0] += 20
        advance(5)
    assert "5/10 steps,  0.25 steps/s, 00:20 left" in capsys.readouterr().err
