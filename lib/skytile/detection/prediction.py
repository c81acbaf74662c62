"""The job `predict`: detect in the images that are new, finish each flight, and write results."""

import secrets
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from posixpath import splitext
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from skytile import __version__
from skytile.core.errors import SkytileError, UsageError
from skytile.core.hashing import digest
from skytile.core.progress import Progress, silent
from skytile.core.settings import INTERVAL, settings_in
from skytile.core.threads import map_ahead
from skytile.detection import pictures
from skytile.detection.counting import description_of
from skytile.detection.flights import Finisher, remarks_of
from skytile.detection.inference import Detected, Failed, Input, Slicer, detect
from skytile.detection.journal import Journal
from skytile.detection.models import Model, open_model
from skytile.detection.objects import classes_of
from skytile.detection.results import ROWS, WRITERS, Ids
from skytile.detection.settings import VIDEO_EVERY, Options
from skytile.labels import flight_of
from skytile.pipeline.scan.frames import sampled_frames, with_frames
from skytile.pipeline.scan.listing import Listing, list_flights
from skytile.recipe import Recipe
from skytile.sources.notices import grouped
from skytile.storage import Location, Store, file_at, normalize_url, open_store


@dataclass(frozen=True, slots=True)
class Request:
    """The arguments of `predict`, beside the `Options` of its model."""

    images: Location
    out: Location
    pictures: Location | None = None
    fresh: bool = False
    count: bool = True
    video_every: str | float | None = None
    source_option: Mapping[str, Any] = field(default_factory=dict)
    run_option: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Predicted:
    out: str
    images: int
    new_images: int  # the others were done by an earlier run
    detections: int
    category_ids: Mapping[str, int]
    confident: Mapping[str, int]  # detections by class, of those that score enough to be drawn
    objects: Mapping[str, int] | None  # by class, each counted once
    spread_m: float | None  # between the sightings of an object; 19 in 20 have no more
    set_aside: Mapping[str, str]
    remarks: Sequence[str]


def request_from(
    images: Location, out: Location, settings: Mapping[str, Any]
) -> tuple[Request, Options]:
    own, of_model = {each.name for each in fields(Request)}, settings_in(Options).keys()
    for name in settings.keys() - own - of_model:
        raise UsageError(f"there is no setting {name!r}; use the flags of `skytile predict`")
    request = Request(images, out, **{name: settings[name] for name in settings.keys() & own})
    return request, Options(**{name: settings[name] for name in settings.keys() & of_model})


def predict(
    model_name: object, request: Request, options: Options, progress: Progress = silent
) -> Predicted:
    if splitext(normalize_url(request.out))[1].lower() not in WRITERS:
        raise UsageError(f"--out is {request.out}; name a file that ends in {', '.join(WRITERS)}")
    if normalize_url(request.out).lower().endswith(".geojson") and not request.count:
        raise UsageError("a .geojson holds counted objects; leave out --no-count")
    store, name = file_at(request.out, request.run_option)
    model = open_model(model_name, options.classes, request.run_option)
    store.check_output()
    journal = Journal(store, name)
    # As `tile` would list them, less what is in a RUN.
    own = model.run.store if model.run else open_store(request.out, request.run_option)
    images = normalize_url(request.images)
    listing = list_flights(images, request.source_option, Recipe(), own, "IMAGES")
    if listing.videos:
        every_s = INTERVAL.read("video_every", request.video_every or VIDEO_EVERY)
        listing = with_frames(listing, sampled_frames(listing, listing.videos, every_s))
    drawn = open_store(request.pictures, request.run_option) if request.pictures else None
    if request.fresh:
        journal.keep_only([])
    job = _Job(model, options, listing, journal, request.count, progress)

    new = [path for path, key in job.keys.items() if key not in journal]
    set_aside = job.detect_in(new)
    if len(set_aside) == len(job.keys):
        causes = "".join(f"; {path}: {cause}" for path, cause in list(set_aside.items())[:1])
        raise SkytileError(f"no image in {listing.store.url} can be used{causes}")
    flights = job.finish_flights([path for path in job.keys if path not in set_aside], drawn)

    tally = _Tally(options.confident_score)
    for table in map(journal.table, flights):
        tally.add(table)
    classes = [*model.classes, *sorted(tally.detections.keys() - model.classes)]
    ids = Ids(_numbered(list(job.keys)), _numbered(classes))
    with store.writing(name) as sink:
        WRITERS[splitext(name)[1].lower()](_in_sequence(map(journal.table, flights)), ids, sink)
    journal.keep_only([*job.keys.values(), *flights] if model.version else [])
    return Predicted(
        out=store.url_of(name),
        images=len(job.keys) - len(set_aside),
        new_images=len(new) - len(set_aside),
        detections=tally.detections.total(),
        category_ids=ids.categories,
        confident=dict(tally.confident),
        objects=dict(tally.objects) if request.count else None,
        spread_m=round(float(np.quantile(tally.spreads, 0.95)), 2) if tally.spreads else None,
        set_aside=set_aside,
        remarks=[*tally.remarks, *map(str, grouped(listing.notices))],
    )


@dataclass(slots=True)
class _Tally:
    confident_score: float
    detections: Counter[str] = field(default_factory=Counter)
    confident: Counter[str] = field(default_factory=Counter)
    objects: Counter[str] = field(default_factory=Counter)
    spreads: list[float] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)

    def add(self, flight: pa.Table) -> None:
        self.detections.update(_by_class(flight))
        self.confident.update(_by_class(flight.filter(pc.field("score") >= self.confident_score)))
        self.objects.update(classes_of(flight))
        repeated = flight.filter(pc.field("spread_m") > 0)
        self.spreads += (
            repeated["spread_m"].to_numpy()[np.unique(repeated["object"], True)[1]].tolist()
        )
        self.remarks += remarks_of(flight)


def _in_sequence(flights: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Each flight's objects are numbered on from those of the one before."""
    last = 0
    for table in flights:
        objects = pc.add(table["object"], last)
        last = pc.max(objects).as_py() or last
        yield table.set_column(ROWS.names.index("object"), "object", objects).cast(ROWS)


def _telemetry(listing: Listing, path: str) -> str | None:
    """The stamp of the file that gives a video's frame its position."""
    file = listing.subtitles(path)
    return listing.sidecars[file].stamp if file else None


def _numbered(names: Sequence[str]) -> dict[str, int]:
    return {name: number for number, name in enumerate(names, 1)}


def _by_class(table: pa.Table) -> dict[str, int]:
    return {row["values"]: row["counts"] for row in pc.value_counts(table["class"]).to_pylist()}


class _Job:
    def __init__(
        self,
        model: Model,
        options: Options,
        listing: Listing,
        journal: Journal,
        counts: bool,
        progress: Progress,
    ) -> None:
        self._model, self._options, self._listing = model, options, listing
        self._journal, self._counts, self._progress = journal, counts, progress
        slicer = Slicer.of(model.recipe, options)
        self._slicer = slicer = replace(slicer, describe=description_of if counts else None)
        version = model.version or secrets.token_hex()
        work = digest(__version__, version, model.classes, slicer.version, options.kept_score)
        self.keys = {
            path: digest(
                work,
                listing.store.url_of(path),
                path,
                entry.stamp,
                entry.size,
                _telemetry(listing, path),
            )
            for path, entry in listing.images.items()
            if not path.endswith(pictures.SUFFIX)
        }

    def detect_in(self, paths: Sequence[str]) -> dict[str, str]:
        """Each result goes to the journal as it comes. Returns why images were set aside."""

        def record(result: Detected | Failed) -> Detected | Failed:
            if isinstance(result, Detected):
                self._journal.put_image(self.keys[result.path], result)
            return result

        inputs = [Input(path, self._listing.blob(path)) for path in paths]
        results, failed = detect(self._model, self._slicer, inputs, self._options), []
        with self._progress("Detecting", len(paths), "images") as advance:
            for result in map_ahead(record, results, self._journal.requests_at_once):
                failed += [result] if isinstance(result, Failed) else []
                advance(1)
        return dict(sorted(failed))

    def finish_flights(self, paths: Sequence[str], drawn: Store | None) -> list[str]:
        """The journal's key for the table of each. One flight is in memory at a time."""
        journal, confident = self._journal, self._options.confident_score
        finisher = Finisher(confident, self._counts, self._model.classes, self._listing.blob, drawn)
        flights, keys = defaultdict(list), []
        for path in paths:
            flights[flight_of(path)].append(path)
        pictured = drawn.list() if drawn else {}
        with self._progress("Counting", len(flights), "flights") as advance:
            for flight, members in sorted(flights.items()):
                held = [self.keys[path] for path in members]
                keys.append(digest(confident, drawn and drawn.url, *held))
                lacking = drawn and any(path + pictures.SUFFIX not in pictured for path in members)
                if lacking or keys[-1] not in journal:
                    images = list(map_ahead(journal.image, held, journal.requests_at_once))
                    journal.put_table(keys[-1], finisher.table(flight, images))
                advance(1)
        return keys
