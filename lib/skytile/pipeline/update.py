"""One attempt at the next snapshot: survey, split, plan, cut, and write the manifests."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
from msgspec import structs

from skytile.core.advice import Advice, advise
from skytile.core.classes import ClassMap, class_names, extend_classes
from skytile.core.notices import NoticeGroup, grouped
from skytile.core.objects import as_xywh
from skytile.core.recipe import Recipe, recipe_from, settings_of
from skytile.dataset.claims import Claim
from skytile.dataset.counts import count
from skytile.dataset.snapshot import FlightChanges, Overlap, Snapshot
from skytile.labels import flight_of
from skytile.pipeline import hints
from skytile.pipeline.assigning import match_files, splits_have_changed
from skytile.pipeline.building import Builder, by_flight
from skytile.pipeline.describe import Shelf
from skytile.pipeline.engine import Engine
from skytile.pipeline.history import History
from skytile.pipeline.job import Job
from skytile.pipeline.label_files import LabelFiles
from skytile.pipeline.manifesting import Contents, Manifests
from skytile.pipeline.refusals import (
    REASONS_SHOWN,
    guard_against_shrinking,
    reasons_set_aside,
    refusal,
    refuse_bad_sources,
    refuse_leak,
    refuse_no_objects,
)
from skytile.pipeline.scan import Listing
from skytile.pipeline.shard_maker import ShardMaker
from skytile.pipeline.split import Splitter, Splitting
from skytile.pipeline.survey import Changes, Survey, find_changes, survey
from skytile.pipeline.unused_files import unused_files

_NOTICES_KEPT = 200


@dataclass(frozen=True, slots=True)
class Prepared:
    snapshot: Snapshot  # not yet published
    shards_written: int
    remarks: Sequence[str]  # that concern this run alone
    advice: Advice | None
    flights: FlightChanges


@dataclass(frozen=True, slots=True)
class Update:
    job: Job
    recipe: Recipe
    listing: Listing
    history: History
    engine: Engine

    def prepare(self) -> Prepared | None:
        """None if there is no dataset yet, and every flight is waiting."""
        job, base = self.job, self.history.snapshot
        new_recipe = base is not None and recipe_from(base.recipe) != self.recipe
        known = base.shared_files if base and not new_recipe else {}
        labels = LabelFiles(self.listing, self.recipe, known)
        changes = find_changes(self.listing, labels, self.history, retry=new_recipe)
        if base is None and not changes.stale:
            return None
        everything = new_recipe or job.resplit or job.dry_run
        found = survey(
            self.listing, labels, self.history, changes, self.recipe, self.engine, everything
        )
        if job.resplit:
            found = found.without_splits()
        elif (
            base and self.recipe.ignore_given_splits > recipe_from(base.recipe).ignore_given_splits
        ):
            found = found.without_given_splits()
        unread = grouped(unused_files(self.listing, labels, found))
        refuse_bad_sources(found.settled, found.sources.values(), unread, strict=job.strict)
        if base and not job.allow_shrink:
            guard_against_shrinking(found, base, self.listing)
        refuse_no_objects(found, unread)
        if self.recipe.labels and not len(found.settled) and not found.class_lists:
            said = [*map(str, unread), *labels.remarks]
            raise refusal(f"--labels {self.recipe.labels} has labels for no image", said)

        classes = self._classes(found)
        flights = self._flight_changes(changes)
        claim = Claim(self.history.store, self.history.next_number)
        manifests = Manifests(self.history, None if job.dry_run else claim)
        splitting = self._split(found, classes, claim, manifests)
        remarks = list(hints.on_unheeded_settings(self.recipe, base, found, resplit=job.resplit))
        remarks += splitting.idle_flags
        remarks += hints.on_former_background(found)
        advice = self._advice(found, classes) if job.dry_run else None
        contents, written = self._write(found, classes, claim, manifests, splitting.overlap)
        refuse_bad_sources(contents.rows, (), unread, strict=job.strict)
        snapshot = self._snapshot(contents, classes, labels, splitting, unread)
        snapshot = structs.replace(snapshot, flights=flights)
        remarks += hints.on_emptied_splits(base, snapshot)
        remarks += hints.on_reencoded_edges(contents.rows, snapshot, self.recipe)
        return Prepared(snapshot, written, remarks, advice, flights)

    def _classes(self, found: Survey) -> tuple[str, ...]:
        base = self.history.snapshot
        known, names = base.classes if base else (), class_names(found.class_lists, self.recipe)
        vacated = {name for name in known if name.isdecimal()}.difference(names)
        if vacated:
            others = self.history.class_lists(outside=found.flights)
            vacated.difference_update(class_names(others, self.recipe))
        return extend_classes(known, names, vacated)

    def _flight_changes(self, changes: Changes) -> FlightChanges:
        before, listing = self.history.flights, self.listing
        now = set(map(flight_of, listing.ready))
        touched = set(map(flight_of, [*changes.stale, *changes.removed]))
        return FlightChanges.between(before, now | (before & listing.waiting), touched)

    def _split(
        self, found: Survey, classes: Sequence[str], claim: Claim, manifests: Manifests
    ) -> Splitting:
        """The remarks of an earlier run stand until the splits change."""
        job, history, base = self.job, self.history, self.history.snapshot
        match_files(found, self.listing.store, self.engine)
        shelf = Shelf(history.store, None if job.dry_run else claim)
        splitter = Splitter(
            self.recipe, self.listing, history, self.engine, shelf, manifests, job.resplit
        )
        splitting = splitter.split(found, classes)
        if job.strict:
            refuse_leak(splitting.overlap)
        if base is None or job.resplit or splits_have_changed(found):
            return splitting
        before, now = (each and each.leaked for each in (base.overlap, splitting.overlap))
        if before != now or recipe_from(base.recipe).split != self.recipe.split:
            return splitting
        return replace(splitting, remarks=base.split_remarks)

    def _write(
        self,
        found: Survey,
        classes: Sequence[str],
        claim: Claim,
        manifests: Manifests,
        overlap: Overlap | None,
    ) -> tuple[Contents, int]:
        """Empties the survey as it goes, which frees the objects of each source."""
        dest, dry_run = self.history.store, self.job.dry_run
        maker = ShardMaker(self.listing.store, dest, self.recipe, self.engine, claim)
        builder = Builder(
            classes, self.recipe, self.engine, maker.estimate if dry_run else maker.make
        )
        flights = by_flight(found.sources.values())
        found.sources.clear()
        manifests.add(builder.build(flights, by_flight(found.before.values())))
        contents = manifests.finish(found, maker.made, overlap, forget_retired=self.job.resplit)
        return contents, maker.written

    def _snapshot(
        self,
        contents: Contents,
        classes: Sequence[str],
        labels: LabelFiles,
        splitting: Splitting,
        unread: Sequence[NoticeGroup],
    ) -> Snapshot:
        counts = count(contents.rows, contents.shards, classes)
        on_labels = hints.on_labels(contents.rows, counts, classes, self.recipe, unread)
        return Snapshot(
            number=self.history.next_number,
            source=self.listing.store.url,
            only=self.listing.only,
            recipe=settings_of(self.recipe),
            classes=tuple(classes),
            counts=counts,
            remarks=(*on_labels, *labels.remarks),
            split_remarks=tuple(splitting.remarks),
            set_aside=dict(islice(reasons_set_aside(contents.rows).items(), REASONS_SHOWN)),
            unread=tuple(unread[:_NOTICES_KEPT]),
            unread_files=sum(group.count for group in unread if group.kind != "rows"),
            shards=contents.shards,
            tiles=tuple(shard.manifest for shard in contents.shards),
            sources=contents.sources,
            retired=contents.retired,
            overlap=splitting.overlap,
            checksums=contents.checksums,
            listing=self.listing.digest,
            shared_files=dict(sorted(labels.shared.items())),
        )

    def _advice(self, found: Survey, classes: Sequence[str]) -> Advice | None:
        labels = (source.labels for source in found.sources.values() if source.in_use)
        objects = map(ClassMap(classes, self.recipe).apply, labels)
        boxes = [each.xyxy[~each.ignored] for each in objects]
        return advise(as_xywh(np.concatenate([np.empty((0, 4)), *boxes]))[:, 2:])
