"""One attempt at the next snapshot: the steps, in order. Start reading here."""

from dataclasses import replace

from skytile.pipeline import hints
from skytile.pipeline.commit import commit, idle_outcome, next_snapshot
from skytile.pipeline.context import Run
from skytile.pipeline.describe import describe
from skytile.pipeline.guards import guard
from skytile.pipeline.match import match
from skytile.pipeline.outcome import Outcome
from skytile.pipeline.plan.planner import planner_for
from skytile.pipeline.probe.classes import classes_of
from skytile.pipeline.probe.deduplicate import deduplicate
from skytile.pipeline.probe.inventory import take_inventory
from skytile.pipeline.probe.reading import probe
from skytile.pipeline.scan.changes import list_sources
from skytile.pipeline.scan.frames import take_frames
from skytile.pipeline.scan.label_files import LabelFiles
from skytile.pipeline.scan.listing import list_flights
from skytile.pipeline.split.assigning import forget_splits, split
from skytile.pipeline.split.candidates import candidates_of
from skytile.pipeline.write.waves import write


def attempt(run: Run) -> Outcome:
    # scan: a row for each source
    listing = list_flights(run.job.source, run.job.source_option, run.recipe, run.dest)
    run = replace(run, source=listing.store, waiting=sorted(listing.waiting))
    if outcome := idle_outcome(run, listing):
        return outcome
    labels = LabelFiles(listing, run.recipe, run.known_label_files)
    every_s, known = run.recipe.video_every, run.history.sources
    listing = take_frames(listing, labels, every_s, known, bool(run.changed_settings))
    sources = list_sources(run, listing, labels)

    # probe: headers and labels
    sources = probe(run, sources, listing, labels)
    inventory = take_inventory(sources, listing, labels, run.history)
    del listing, labels  # which were most of the memory
    guard(run, sources, inventory)
    departed = run.history.departed(sources)
    sources = deduplicate(run, forget_splits(run, sources), departed)
    classes = classes_of(run, sources)

    # describe, match, split: which ground each source shows, and so its split
    sources, candidates = candidates_of(run, sources, departed, classes)
    overlaps = describe(run, sources, candidates)
    overlaps = match(run, candidates, overlaps)
    sources, splitting = split(run, sources, candidates, overlaps)
    del candidates, overlaps

    # plan, write: a wave of flights at a time
    sources, made = write(run, sources, planner_for(run, classes, departed))

    # commit
    snapshot = next_snapshot(run, sources, departed, made.shards, classes, inventory, splitting)
    remarks = [*splitting.idle_flags, *hints.on_this_run(run, sources, snapshot)]
    return replace(
        commit(run, snapshot, remarks),
        shards_written=made.written,
        advice=hints.on_tile_size(run, sources, classes) if run.job.dry_run else None,
    )
