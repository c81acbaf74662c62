"""The audit against OpenCV's SIFT, which shares no code with it, on real flights."""

import pytest

from skytile.audit import audit
from support.leaks import Sift, judge, tile_real

pytestmark = pytest.mark.slow

BY_TENS = {"split_by": r"(\d)\d(?:_RGB)?\.[jJ]"}


@pytest.mark.parametrize("name", ["brighton_beach", "garfield"])
def test_the_audit_finds_most_of_what_sift_finds(real_data, tmp_path, name):
    data = tile_real(real_data / "surveys" / name, tmp_path, BY_TENS, metadata=False)
    by_sift = judge(data, Sift(tmp_path / "in"), against=["train"]).leaked
    assert min(by_sift.values()) > 0.5
    for split, share in audit(data).leaked.items():
        # It leaves out the inexact matches that forest gives, so as to raise no false alarm.
        assert 0.8 * by_sift[split] < share < by_sift[split] + 0.03
