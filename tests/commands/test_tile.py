import json
import os
import subprocess
import sys

import pytest

import skytile
from skytile.commands import JOBS, main, verify
from skytile.pipeline.job import job_from
from skytile.recipe import Recipe
from support.flights import ROOT, contents, flight, put, run_job

MISTAKES = {
    "--overlap 640": "leaves no step",
    "--tile 0": "--tile is '0'",
    "--tile 10x20x30": "WxH",
    "--overlap nan": "--overlap is 'nan'",
    "--overlap 20%": "share of the side",
    "--edge round": "spread or snap or drop or pad",
    "--min-visible 50": "from 0 to 1",
    "--min-visible dev=1": "one a split",
    "--background -1": "or all",
    "--split train=0.9,val=0.3": "add up to 1",
    "--split 0.8,0.2": "train=0.8,val=0.2",
    "--split-by site": "with a (group)",
    "--split-by (": "with a (group)",
    "--rename cow": "OLD=NEW",
    "--scales 0": "factors",
    "--shard-size big": "256MB",
    "--quality 101": "1 to 100",
    "--format yolo": "`skytile export`",
    "--workers 0": "1 or more",
    "--preset fast": "patch or yolox",
    "--config nowhere.yaml": "nowhere.yaml",
    "--tiles 640": "--tile",
}


@pytest.fixture
def cli(capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as ended:
            main(list(map(str, arguments)))
        return ended.value.code, *capsys.readouterr()

    return run


@pytest.mark.parametrize(("flags", "hint"), MISTAKES.items(), ids=MISTAKES)
def test_a_wrong_flag_is_refused_before_any_work(cli, tmp_path, flags, hint):
    code, out, error = cli("tile", "demo:", tmp_path / "out", *flags.split())
    assert (code, out) == (2, "")
    assert hint in error
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("wrong", [{"edge": "nonsense"}, {"tile": 0}, {"quality": 0}, {"codec": 1}])
def test_a_recipe_checks_itself(wrong):
    with pytest.raises(skytile.UsageError, match=f"--{next(iter(wrong))} is"):
        Recipe(**wrong)


def test_every_job_reads_storage_options_from_the_environment_alike(cli, monkeypatch):
    monkeypatch.setenv("SKYTILE_DEST_OPTION", "anon=true, client_name=a b")
    expected = {"anon": True, "client_name": "a b"}
    assert job_from({"source": "a", "dest": "b"}).dest_option == expected
    assert verify.command.make_context("verify", ["b"]).params["dest_option"] == expected


@pytest.mark.parametrize("job", [("verify",), ("prune", "--keep=1"), ("audit",)])
def test_a_place_with_no_dataset_fails_with_a_message(cli, tmp_path, job):
    code, _, error = cli(*job, tmp_path)
    assert (code, "holds no dataset" in error) == (1, True)


def test_a_dest_that_is_a_file(cli, tmp_path):
    code, _, error = cli("tile", "demo:", put(tmp_path, {"out": b""}) / "out")
    assert (code, "out is a file; name a folder" in error) == (1, True)


def test_first_found_wins(tmp_path, monkeypatch):
    config = tmp_path / "tile.yaml"
    config.write_bytes(b"\xef\xbb\xbftile: 300\r\nseed: 3\r\nquality: 80\r\ndrop-class: [no]\r\n")
    monkeypatch.setenv("SKYTILE_TILE", "400")
    monkeypatch.setenv("SKYTILE_SEED", "4")
    job = job_from({"source": "a", "dest": "b", "tile": 500, "config": config, "preset": "yolox"})
    recipe = job.recipe({"edge": "pad", "codec": "png", "quality": 70})
    assert (recipe.tile, recipe.seed, recipe.quality) == ((500, 500), 4, 80)
    assert (recipe.edge, recipe.codec, recipe.format) == ("drop", "png", "webdataset")
    assert recipe.drop_class == ("no",)


def test_a_misspelt_keyword():
    with pytest.raises(skytile.UsageError, match="did you mean 'overlap'"):
        skytile.tile("a", "b", overlaps=0)


def test_the_job_with_no_arguments_tiles_the_demo(tmp_path):
    job = run_job("tile", "--json", cwd=tmp_path)
    result = json.loads(job.stdout)
    assert result["tiles"] == len(contents(tmp_path / "out/demo"))
    expected = {"snapshot": 1, "changed": True, "lost_objects": 0, "set_aside": 0}
    assert result.items() > expected.items()
    assert set(result["counts"]["splits"]) == {"train", "val", "test"}


def test_the_summary_can_be_acted_on(cli, tmp_path):
    source = put(tmp_path / "in", flight("north", 3) | {"north/\x1b[2Jbad.jpg": b"x"})
    _, out, _ = cli("tile", source, tmp_path / "it's here", "--tile=16", "--min-visible=1")
    assert "larger than a tile" in out
    assert "north/\\x1b[2Jbad.jpg: " in out
    names = {}
    exec(out.splitlines()[-1], names)
    assert names["data"].classes == ["cow", "car"]


def test_the_summary_leaves_out_unused_classes_and_counts_after_the_phrase(cli, tmp_path):
    files = flight("north", 1) | {"north/000.txt": b"0 1 .5 .1 .1\n"}
    _, out, _ = cli("tile", put(tmp_path / "in", files), tmp_path / "out")
    assert ("  cow " in out, "  car " in out) == (True, False)
    assert "Boxes clipped to the image: 1\n" in out


def test_the_version_is_known_without_an_install(cli):
    assert cli("--version")[1] == f"skytile, version {skytile.__version__}\n"


def test_help_loads_no_heavy_library():
    script = (
        "import sys, atexit; atexit.register(lambda: print(*sys.modules)); import skytile.__main__"
    )
    environment = os.environ | {"PYTHONPATH": str(ROOT / "lib")}
    out = subprocess.check_output(
        [sys.executable, "-c", script, "--help"], text=True, env=environment
    )
    assert set(JOBS) <= set(out.split())
    assert {"numpy", "pyarrow", "ray", "torch", "numba"}.isdisjoint(out.split())
    assert {path.stem for path in (ROOT / "jobs").glob("[a-z]*.py")} == set(JOBS)


def test_real_cars_lose_no_object(real_data, tmp_path):
    outcome = skytile.tile(real_data / "cars", tmp_path)
    records = [record for _, _, record in contents(tmp_path).values()]
    seen = {(record["source"], each) for record in records for each in record["objects"]["id"]}
    assert (len(seen), outcome.lost_objects, outcome.set_aside) == (855, 0, 0)
