"""The curves of a training run."""

from matplotlib.figure import Figure

from skytile.detection.plots import as_png
from skytile.detection.yolox.run_folder import RunRecord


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
    return as_png(figure)
