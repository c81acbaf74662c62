from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from skytile.commands.opening import open_dataset
from skytile.commands.options import dest_option, json_option, snapshot_option
from skytile.commands.output import counted, show, table

if TYPE_CHECKING:
    from skytile.untiling import Untiled

_SHOWN = 10
_KINDS = {"missing": "is missing in", "class": "has other classes in", "extent": "differs in"}


@click.command("untile")
@click.argument("dest")
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@click.option("--out", metavar="LABELS.json", required=True, help="For the COCO file.")
@snapshot_option
@dest_option
@json_option
def command(
    dest: str,
    files: tuple[str, ...],
    out: str,
    snapshot: int | str | None,
    dest_option: dict[str, Any],
    as_json: bool,
) -> None:
    """Turn labels made on exported tiles into labels of the full sources.

    FILE is what the annotation tool gave back: a label file, or a folder or a ZIP of them.
    """
    if not out.lower().endswith(".json"):
        raise click.BadParameter("name a file that ends in .json", param_hint="--out")
    data = open_dataset(dest, snapshot, dest_option)
    from skytile.storage import file_at
    from skytile.untiling import untile

    done = untile(data, files, file_at(out, dest_option), dest_option)
    show(asdict(done), list(_lines(done)), as_json)


def _lines(done: "Untiled") -> Iterator[str]:
    yield (
        f"{counted(done.pieces, 'label')} in {counted(done.tiles, 'tile')} became "
        f"{counted(done.objects, 'object')} in {counted(done.sources, 'source')}: {done.out}"
    )
    yield from ["", *table([("class", "objects"), *done.classes.items()]), ""]
    if done.disagreements:
        count = counted(len(done.disagreements), "disagreement")
        yield f"{count} between overlapping tiles, all listed in the file's `info`:"
    else:
        yield "Overlapping tiles agree."
    for each in done.disagreements[:_SHOWN]:
        x, y, *_ = each["bbox"]
        place = f"{each['source']}: the {each['class']} at {x:.0f}, {y:.0f}"
        yield f"  {place} {_KINDS[each['kind']]} {', '.join(each['tiles'])}"
    for name, cause in list(done.set_aside.items())[:_SHOWN]:
        yield f"Set aside {name}: {cause}"
    if len(done.set_aside) > _SHOWN:
        yield f"{len(done.set_aside) - _SHOWN:,} more were set aside; --json lists them."
    yield from done.remarks
