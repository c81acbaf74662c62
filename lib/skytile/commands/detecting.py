"""What `train`, `predict` and `evaluate` share."""

import math
from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from skytile.commands.options import Decorator, flag, storage_option
from skytile.core.settings import settings_in
from skytile.detection.settings import Options

run_option = storage_option("RUN")
device_option = click.option(
    "--device",
    type=click.Choice(["auto", "cpu", "cuda"]),
    default="auto",
    show_default=True,
    help="auto takes a GPU if there is one.",
)
MODEL_HELP = """MODEL is a RUN of `train`, an Ultralytics or YOLOX FILE.onnx, hf:NAME for a detector
of Hugging Face transformers, or FILE.py:NAME for your own function."""


def model_options(*left_out: str) -> Decorator:
    """The flags of `Options`, which the command gets as one argument, `options`."""
    settings = {name: each for name, each in settings_in(Options).items() if name not in left_out}

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(function)
        def command(**flags: Any) -> Any:
            values = {name: flags.pop(f"model_{name}") for name in settings}
            given = {name: value for name, value in values.items() if value is not None}
            return function(options=Options(**given), **flags)

        for name, each in reversed(settings.items()):
            command = flag(name, each, f"model_{name}")(command)  # type: ignore[assignment]
        return command

    return decorate


class NumberRange(click.FloatRange):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if math.isnan(number := super().convert(value, param, ctx)):
            self.fail("nan is not a number", param, ctx)
        return number


def share_text(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"
