"""AP by object size, as a PNG file."""

import io

from matplotlib.figure import Figure

from skytile.detection.scoring import Scores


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
    return as_png(figure)


def as_png(figure: Figure) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=110)
    return file.getvalue()
