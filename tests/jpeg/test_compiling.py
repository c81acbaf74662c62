"""The compiled code's cache, on a fresh copy of the package."""

import math
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import skytile
from skytile.images.jpeg import (
    bits,
    cut_jpeg,
    entropy_decoder,
    huffman,
    lanes,
    scan,
    splice,
    transcode,
)
from skytile.images.kernels import kernel
from support.jpegs import encode, pillow_jpeg, random_style, random_windows, scene

pytestmark = pytest.mark.slow

RUN_A_KERNEL = """
import sys
import numpy as np
from skytile.images.jpeg.bits import unstuff
stream = np.frombuffer(b"a\\xff\\0b\\xff\\xd9", np.uint8)
assert unstuff(stream, np.zeros(9, np.uint8), np.zeros(3, np.int64)) == (1, 0xD9)
print("numba" in sys.modules)
"""
COMPILED = "Compiling image kernels for this machine, which takes some seconds\nTrue"
LOADED = "False"


@pytest.fixture
def package(tmp_path):
    skip = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(skytile.__file__).parent, tmp_path / "skytile", ignore=skip)
    return tmp_path / "skytile/images/kernels"


def run(package, count=1):
    root = package.parents[2]
    env = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    env |= {
        "PYTHONPATH": str(root),
        "HOME": str(root / "home"),
        "XDG_CACHE_HOME": str(root / "home"),
    }
    command = [sys.executable, "-c", RUN_A_KERNEL]
    started = [
        subprocess.Popen(
            command, cwd=root, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        for _ in range(count)
    ]
    return [process.communicate()[0].strip() for process in started]


def test_processes_compile_at_once_and_again_after_any_change(package):
    assert {COMPILED} <= set(run(package, 2)) <= {COMPILED, LOADED}
    assert run(package) == [LOADED]
    for source in ("operations.py", "../jpeg/huffman.py"):
        with (package / source).open("a") as file:
            file.write("# changed\n")
        assert run(package) == [COMPILED]
    for path in package.glob("__pycache__/*.kernel"):
        path.write_bytes(path.read_bytes()[:-100])
    assert run(package) + run(package) == [COMPILED, LOADED]


def test_a_declined_file_compiles_nothing(tmp_path):
    pixels = scene(np.random.default_rng(0), 40, 40)
    progressive = pillow_jpeg(pixels, progressive=True)
    coarse = progressive[: progressive.rindex(b"\xff\xc4")] + b"\xff\xd9"
    code = f"""
import sys
from skytile.images.jpeg import cut_jpeg
for data in {[pillow_jpeg(pixels, "CMYK"), coarse]}:
    assert cut_jpeg(data, [[0, 0, 8, 8]], 1, 95) is None
assert "numba" not in sys.modules
"""
    env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", code], env=env, check=True)


def test_a_read_only_install_caches_at_home_or_not_at_all(package):
    # A file in a folder's place stops even root from writing there.
    (package / "__pycache__").touch()
    home = package.parents[2] / "home"
    home.touch()
    assert run(package) == [COMPILED]
    home.unlink()
    assert run(package) + run(package) == [COMPILED, LOADED]


def test_each_kernel_is_compiled_once_for_all_kinds_of_input():
    rng = np.random.default_rng(0)
    for number in range(40):
        data = encode(scene(rng, 40, 40), random_style(rng))
        windows = np.asfortranarray(random_windows(rng, (40, 40), 1 + number % 3), np.int32)
        cut_jpeg(bytearray(data) if number % 2 else data, windows, 1 + number % 8, 95)
    counts = {
        name: len(value.loaded)
        for module in (bits, entropy_decoder, huffman, transcode, scan, splice, lanes)
        for name, value in vars(module).items()
        if hasattr(value, "loaded")
    }
    assert set(counts.values()) == {1}, counts


def test_a_kernel_that_needs_numba_at_run_time_works_but_is_not_cached(tmp_path, monkeypatch):
    """As every kernel would if a later numba's code called its own library."""
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))

    @kernel
    def allocates(count: int) -> int:
        return len(np.arange(count)[::2].copy().nonzero()[0])

    @kernel
    def measures(table: np.ndarray, offset: int) -> tuple[int, int, int]:
        return len(table), table.shape[1], table.size + offset + int(math.exp(len(table)))

    assert allocates(9) == 4
    assert measures(np.zeros((2, 5), np.uint8), -30) == (2, 5, -13)
    assert [path.name.partition("-")[0] for path in tmp_path.rglob("*.kernel")] == ["measures"]
