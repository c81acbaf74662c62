from collections.abc import Callable
from typing import Any

import click

from skytile.commands.options import flag, json_option
from skytile.commands.output import show
from skytile.commands.startup import before_imports, keep_arrow_from_pandas
from skytile.core.progress import bar
from skytile.pipeline.job import SETTINGS, job_from


def _every_flag(function: Callable[..., Any]) -> Callable[..., Any]:
    for name, setting in reversed(SETTINGS.items()):
        function = flag(name, setting)(function)
    return function


@click.command("tile")
@click.argument("source", required=False)
@click.argument("dest", required=False)
@_every_flag
@json_option
@click.pass_obj
def command(recipe_file: str | None, /, as_json: bool, **flags: Any) -> None:
    """Bring DEST up to date with the flights in SOURCE.

    Each is a path or an fsspec URL; the SOURCE `demo:` is sample flights. A setting that is not
    named here, in SKYTILE_<NAME> or in the config file stays as DEST's newest snapshot has it.
    """
    before_imports()
    from skytile.engines import uses_ray

    job = job_from({name: value for name, value in flags.items() if value != ()}, recipe_file)
    if not uses_ray(job.engine):
        keep_arrow_from_pandas()

    from skytile.commands.tile_summary import summary
    from skytile.pipeline.run import run

    outcome = run(job, bar)
    show(outcome.as_dict(), summary(outcome), as_json)
