from typing import Any

import click

from skytile.commands.options import dest_option, json_option
from skytile.commands.output import counted, show, size_text
from skytile.core.errors import UsageError
from skytile.core.text import first_few


@click.command("demo")
@click.argument("dest", metavar="FOLDER")
@dest_option
@json_option
def command(dest: str, dest_option: dict[str, Any], as_json: bool) -> None:
    """Write the sample flights into a folder or a bucket.

    They are the flights that `demo:` serves. No file is ever overwritten.
    """
    from skytile.demo import draw_flights
    from skytile.demo.flights import FLIGHTS
    from skytile.storage import open_store

    store = open_store(dest, dest_option)
    store.check_output()
    files = draw_flights()
    present = {path: store.read_if_present(path) for path in files}
    # Check every name first, so that a refusal leaves the folder as it was.
    taken = [path for path, data in present.items() if data not in (None, files[path])]
    missing = [path for path, data in present.items() if data is None]
    if not taken:
        taken = [path for path in missing if not store.create(path, files[path])]
    if taken:
        raise UsageError(
            f"{store.url} already has {first_few(taken)} with other contents; name a new folder"
        )

    images, size = sum(path.endswith(".JPG") for path in files), sum(map(len, files.values()))
    result = {
        "folder": store.url,
        "flights": [flight.name for flight in FLIGHTS],
        "images": images,
        "bytes": size,
        "files_written": len(missing),
    }
    headline = (
        f"Wrote {counted(len(missing), 'file')}. {store.url} has "
        f"{counted(len(FLIGHTS), 'sample flight')}: {counted(images, 'image')} "
        f"with generated YOLO labels ({size_text(size)})."
    )
    show(result, [headline], as_json)
