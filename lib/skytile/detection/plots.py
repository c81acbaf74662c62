"""The curves of a run, and AP by object size, as PNG files."""

import io

from matplotlib.figure import Figure

from skytile.detection.run_folder import RunRecord
from skytile.detection.scoring import Scores


def curves_png(record: RunRecord) -> bytes:
    figure = Figure(figsize=(11, 3.4), layout="constrained")
    loss, precision, rate = figure.subplots(1, 3, sharex=True)
    steps = [point.step for point in record.history]
    lines = {"loss": loss, "ap50": precision, "ap": precision, "rate": rate}
    for name, axes in lines.items():
        axes.plot(steps, [getattr(point, name) for point in record.history], ".-")
        axes.set(xlabel="step")
    if record.best:
        precision.axvline(record.best.step, color="grey", linestyle=":")
    precision.legend(["AP50", "AP50:95", "weights kept"])
    loss.set(title="Training loss", ylim=0)
    precision.set(title="On val tiles", ylim=(0, 1))
    rate.set(title="Learning rate", ylim=0)
    return _png(figure)


def by_area_png(scores: Scores, title: str) -> bytes:
    figure = Figure(figsize=(10, 4.2), layout="constrained")
    axes = figure.subplots()
    bins = scores.by_area
    places = range(len(bins))
    axes.bar(places, [each.ap50 or 0 for each in bins], -0.4, align="edge", label="AP50")
    axes.bar(places, [each.ap or 0 for each in bins], 0.4, align="edge", label="AP50:95")
    names = [f"{each.min_area:,.0f} to\n{each.max_area:,.0f}\n({each.count:,})" for each in bins]
    axes.set_xticks(places, names)
    axes.set(title=title, xlabel="Box area in square pixels (objects)", ylim=(0, 1))
    figure.legend(loc="outside right upper")
    return _png(figure)


def _png(figure: Figure) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=110)
    return file.getvalue()
