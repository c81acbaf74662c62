from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from skytile.commands.detecting import NumberRange, device_option, run_option, share_text
from skytile.commands.options import (
    Decorator,
    class_option,
    conditions,
    dest_option,
    flight_option,
    json_option,
    snapshot_option,
)
from skytile.commands.output import counted, show, table
from skytile.core.extras import train_extra
from skytile.core.progress import bar
from skytile.detection.yolox.settings import FINE_TUNING, FROM_SCRATCH, MODELS, Hardware, Settings

if TYPE_CHECKING:
    from skytile.detection.yolox.run_folder import RunRecord

_VALIDATIONS_SHOWN = 10


def _setting(name: str, kind: Any, text: str, **options: Any) -> Decorator:
    """It has no default of its own, so that a run that is taken up again keeps its settings."""
    field = name.replace("-", "_")
    default = getattr(Settings(), field)
    if hasattr(FINE_TUNING, field):
        default = f"{getattr(FINE_TUNING, field)}; from scratch {getattr(FROM_SCRATCH, field)}"
    shown = "" if default is None else f"  [default: {default}]"
    return click.option(f"--{name}", type=kind, help=text + shown, **options)


@click.command("train")
@click.argument("dest")
@click.option("--out", metavar="RUN", required=True, help="Folder for the run. One there goes on.")
@_setting("model", click.Choice(MODELS), "Which YOLOX.")
@_setting("weights", str, "What to start from.", metavar="coco|none|FILE")
@_setting("epochs", click.IntRange(0), "Passes over the train tiles.")
@_setting("steps", click.IntRange(0), "Batches to train on, in place of --epochs.")
@_setting("batch", click.IntRange(1), "Tiles in a step, over all workers.")
@_setting("rate", NumberRange(0, 10, min_open=True), "The highest learning rate.")
@_setting("validate-every", click.IntRange(1), "Steps between validations and checkpoints.")
@_setting("patience", click.IntRange(0), "Stop after this many validations with no gain; 0: never.")
@_setting("brightness", NumberRange(0, 1), "Vary brightness by up to this share.")
@_setting("contrast", NumberRange(0, 1), "Vary contrast by up to this share.")
@_setting("seed", click.IntRange(0, 2**32), "For new weights, shuffling and augmentation.")
@device_option
@click.option(
    "--workers",
    type=click.IntRange(1),
    help="Train through Ray Train, on this many GPUs or CPUs.  [default: in this process]",
)
@click.option(
    "--loaders",
    type=click.IntRange(0),
    help="Processes that decode tiles, for each worker.  [default: up to 8 with a GPU, else 0]",
)
@click.option("--gpu-decode", is_flag=True, help="Decode and augment JPEG tiles on the GPU.")
@snapshot_option
@flight_option
@class_option
@dest_option
@run_option
@json_option
def command(
    dest: str,
    out: str,
    device: str,
    workers: int | None,
    loaders: int | None,
    gpu_decode: bool,
    snapshot: int | str | None,
    flights: tuple[str, ...],
    classes: tuple[str, ...],
    dest_option: dict[str, Any],
    run_option: dict[str, Any],
    as_json: bool,
    **flags: Any,
) -> None:
    """Train YOLOX on a dataset's tiles."""
    from skytile.storage import open_store

    with train_extra():
        from skytile.detection.yolox.run_folder import CURVES, WEIGHTS, RunFolder
        from skytile.detection.yolox.training import train

    run = open_store(out, run_option)
    record = train(
        open_store(dest, dest_option),
        RunFolder(run),
        {name: value for name, value in flags.items() if value is not None},
        snapshot=snapshot,
        selection=conditions(flights=flights, classes=classes),
        hardware=Hardware(device, workers, loaders, gpu_decode),
        weights_options=run_option,
        progress=bar,
    )
    lines = _lines(record, run.url_of(CURVES), run.url_of(WEIGHTS))
    show({"run": run.url} | _result(record), list(lines), as_json)


def _result(record: "RunRecord") -> dict[str, Any]:
    import msgspec

    best = record.best
    result = {
        "snapshot": record.snapshot,
        "classes": record.classes,
        "steps": record.step,
        "stopped_early": record.out_of_patience,
        "best_step": best.step if best else 0,
        "val_ap50": best.ap50 if best else None,
        "history": msgspec.to_builtins(record.history),
    }
    if record.history:
        result["tiles_per_second"] = record.tiles_per_second
        result["waiting_share"] = record.waiting_share
    return result


def _lines(record: "RunRecord", curves: str, weights: str) -> Iterator[str]:
    yield (
        f"YOLOX-{record.settings.model} has had {counted(record.step, 'step')} on snapshot "
        f"{record.snapshot}{', and stopped improving' if record.out_of_patience else ''}."
    )
    if best := record.best:
        rows = [
            (f"{point.step:,}", f"{point.loss:.3f}", share_text(point.ap50), share_text(point.ap))
            for point in record.history
            if point in (best, *record.history[-_VALIDATIONS_SHOWN:])
        ]
        yield from ["", *table([("step", "loss", "val AP50", "AP50:95"), *rows]), ""]
        yield (
            f"{record.tiles_per_second:,.1f} tiles a second, "
            f"waiting for them {record.waiting_share:.0%} of the time."
        )
        why = "there are no val objects" if best.ap50 is None else "it has the best val AP50"
        yield f"Kept step {best.step:,}, as {why}. Curves: {curves}"
    yield f"Weights: {weights}"
