"""Planning without files: sources made of a size and boxes."""

from dataclasses import replace

from skytile.geometry.objects import Labels, Objects
from skytile.pipeline.plan.flight import plan_flight
from skytile.pipeline.write.samples import records_of
from skytile.recipe import recipe_from
from skytile.sources.header import Header
from skytile.sources.source import Source


def source(size, objects=(), split="train", path="a.jpg", **fields):
    objects = objects if isinstance(objects, Objects) else Objects.of(objects)
    labels = Labels(objects, ("cow",))
    return Source(path, size=1, header=Header("jpeg", *size), labels=labels, split=split, **fields)


def planned(sources, **settings):
    """The sources with their counts, and the records of all their tiles."""
    recipe = recipe_from(settings)
    plans = plan_flight(sources, ["cow"], recipe)
    parts = [part for plan in plans for part in plan.parts]
    records = [record for part in parts for record in records_of(part)]
    counted = [
        replace(
            p.source, status=p.status, reason=p.reason, tally=p.counts.tally, lost=p.counts.lost
        )
        for p in plans
    ]
    return counted, records


def random_boxes(rng, size, count, longest):
    sides = rng.uniform(2, longest, (count, 2)).clip(max=size)
    corners = rng.uniform(0, 1, (count, 2)) * (size - sides)
    return [[*corner, *(corner + side)] for corner, side in zip(corners, sides, strict=True)]
