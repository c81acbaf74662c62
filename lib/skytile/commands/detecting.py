"""What `train`, `predict` and `evaluate` share."""

import math
from typing import Any

import click

from skytile.commands.options import storage_option

run_option = storage_option("RUN")
device_option = click.option(
    "--device",
    type=click.Choice(["auto", "cpu", "cuda"]),
    default="auto",
    show_default=True,
    help="auto takes a GPU if there is one.",
)
mode_option = click.option(
    "--mode",
    type=click.Choice(["sliced", "whole"]),
    default="sliced",
    show_default=True,
    help="Run the network on overlapping windows, or once on the whole image.",
)


class NumberRange(click.FloatRange):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if math.isnan(number := super().convert(value, param, ctx)):
            self.fail("nan is not a number", param, ctx)
        return number


def share_text(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"
