"""A stream that cannot hold a name shows an escape for it."""

import json
import os

import pytest

from support.flights import SMALL_FLAGS, flight, put, run_job

ESCAPED = r"\u725b"


def run(*arguments):
    done = run_job(*arguments, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, encoding="cp1252")
    assert "Traceback" not in done.stderr
    return done


@pytest.fixture(scope="module")
def tiled(tmp_path_factory):
    top = tmp_path_factory.mktemp("herd")
    put(top / "in", flight("north", 6) | {"north/classes.txt": "牛\nbétail\n".encode()})
    return top / "牛", run("tile", top / "in", top / "牛", *SMALL_FLAGS)


def test_a_table_keeps_its_columns_and_the_letters_that_fit(tiled):
    lines = tiled[1].stdout.splitlines()
    rows = [line for line in lines if line.strip().startswith((ESCAPED, "bétail"))]
    assert tiled[1].returncode == 0
    assert len(rows) == 2
    assert len(rows[0]) == len(rows[1])


def test_json_gives_the_name_itself(tiled):
    done = run("tile", tiled[0].with_name("in"), tiled[0], "--json")
    assert json.loads(done.stdout)["classes"] == ["牛", "bétail"]


@pytest.mark.parametrize(
    ("job", "flags"), [("export", ["{}-yolo", "--format=yolo"]), ("report", ["--out={}.html"])]
)
def test_other_jobs_name_their_results(tiled, job, flags):
    done = run(job, tiled[0], *(flag.format(tiled[0]) for flag in flags))
    assert (done.returncode, ESCAPED in done.stdout) == (0, True)


@pytest.mark.parametrize(("flags", "code"), [(["--keep=1"], 1), (["--keep=牛"], 2)])
def test_an_error_names_it_too(tmp_path, flags, code):
    done = run("prune", tmp_path / "牛", *flags)
    assert (done.returncode, ESCAPED in done.stderr) == (code, True)
