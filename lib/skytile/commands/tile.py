from typing import Any

import click
from click import option

from skytile.commands.options import Decorator, json_option
from skytile.commands.output import show
from skytile.commands.startup import before_imports, keep_arrow_from_pandas
from skytile.core.progress import bar


def _switch(name: str, text: str) -> Decorator:
    return option(f"--{name}/--no-{name}", default=None, help=text)


@click.command("tile")
@click.argument("source", required=False)
@click.argument("dest", required=False)
@option("--tile", metavar="PX|WxH", help="Size of a tile.  [640]")
@option("--overlap", metavar="SHARE|PX", help="Least overlap of neighbours.  [0.2]")
@option("--edge", metavar="spread|snap|drop|pad", help="How windows meet the edge.  [spread]")
@option("--min-visible", metavar="SHARE", help="Of an object, for a tile to list it.  [0.5]")
@option("--background", metavar="RATIO|all", help="Empty tiles per labelled one in train.  [0.3]")
@option("--background-grid", metavar="overlapping|abutting", help="Where those come from.")
@option("--held-out-windows", metavar="all|labelled", help="Which val and test keep.  [all]")
@_switch("rescue", "Add a window for a train object that is whole in none.  [on]")
@option("--scales", metavar="1,0.5", help="Tile the sources at these sizes.  [1]")
@option("--split", metavar="NAME=SHARE,...", help="[train=0.8,val=0.1,test=0.1]")
@option("--split-by", metavar="auto|image|flight|REGEX", help="What stays together.  [auto]")
@option("--footprint", metavar="METRES", help="Ground along a frame's long side.  [found]")
@option("--seed", metavar="N", help="For splits and background.  [0]")
@_switch("resplit", "Draw every source's split anew.")
@option("--rename", metavar="OLD=NEW", multiple=True, help="Rename or merge classes. Repeatable.")
@option("--drop-class", metavar="NAME", multiple=True, help="Leave a class out. Repeatable.")
@option("--labels", metavar="LOCATION", help="A label file, or a folder of them.  [found]")
@option("--label-format", metavar="NAME", help="For labels that can be read two ways.  [found]")
@option(
    "--missing-labels",
    metavar="unlabelled|empty",
    help="What an image with no label file is, beside images that have one.  [unlabelled]",
)
@option("--format", metavar="webdataset|parquet", help="Of the shards.  [webdataset]")
@option("--codec", metavar="auto|jpeg|png|tiff", help="Of the tiles.  [auto]")
@option("--quality", metavar="1-100", help="For JPEG tiles that must be encoded afresh.  [95]")
@option("--shard-size", metavar="SIZE", help="Target size.  [256MB]")
@_switch("skip-unlabelled", "Write no tiles of sources that have no labels yet.")
@option("--ready-marker", metavar="NAME", help="Leave a flight alone until it holds this file.")
@option("--preset", metavar="patch|yolox", help="A named recipe.")
@option("--config", metavar="FILE", help="YAML with these same names.")
@option("--engine", metavar="auto|local|ray", help="Ray in a Ray job, else this process.  [auto]")
@option("--workers", metavar="N", help="Cores to use.  [all]")
@_switch("dry-run", "Print the plan, and write nothing.")
@_switch("strict", "Fail if any source is set aside, or any label goes unread.")
@_switch("allow-shrink", "Let this run remove more than half of the sources or objects.")
@option("--source-option", metavar="NAME=VALUE", multiple=True, help="For fsspec. Repeatable.")
@option("--dest-option", metavar="NAME=VALUE", multiple=True, help="For fsspec. Repeatable.")
@json_option
@click.pass_obj
def command(recipe_file: str | None, /, as_json: bool, **flags: Any) -> None:
    """Bring DEST up to date with the flights in SOURCE.

    Each is a path or an fsspec URL; the SOURCE `demo:` is sample flights. A setting that is not
    named here, in SKYTILE_<NAME> or in the config file stays as DEST's newest snapshot has it.
    """
    before_imports()
    from skytile.pipeline.job import job_from, uses_ray

    job = job_from({name: value for name, value in flags.items() if value != ()}, recipe_file)
    if not uses_ray(job.engine):
        keep_arrow_from_pandas()

    from skytile.commands.tile_summary import summary
    from skytile.pipeline.run import run

    outcome = run(job, bar)
    show(outcome.as_dict(), summary(outcome), as_json)
