"""The job `predict`: detect in the images that are new, finish each flight, and write results."""

import secrets
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import partial
from posixpath import splitext
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from skytile import __version__
from skytile.core.errors import BadFileError, SkytileError, UsageError
from skytile.core.hashing import digest
from skytile.core.notices import grouped
from skytile.core.progress import Progress, silent
from skytile.core.recipe import Recipe
from skytile.core.settings import settings_in
from skytile.core.threads import map_ahead, usable_cores
from skytile.detection import pictures
from skytile.detection.inference import Detected, Failed, Input, Slicer, detect
from skytile.detection.journal import Journal
from skytile.detection.models import Model, open_model
from skytile.detection.results import WRITERS, Ids, rows_of
from skytile.detection.settings import Options
from skytile.labels import flight_of
from skytile.pipeline.scan import Listing, list_flights
from skytile.storage import Location, Store, StoredBlob, file_at, open_store, spelt_out


@dataclass(frozen=True, slots=True)
class Request:
    """The arguments of `predict`, beside the `Options` of its model."""

    images: Location
    out: Location
    pictures: Location | None = None
    fresh: bool = False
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
    if splitext(spelt_out(request.out))[1].lower() not in WRITERS:
        raise UsageError(f"--out is {request.out}; name a file that ends in {', '.join(WRITERS)}")
    store, name = file_at(request.out, request.run_option)
    model = open_model(model_name, options.classes, request.run_option)
    store.check_output()
    journal = Journal(store, name)
    # As `tile` would list them, less what is in a RUN.
    own = model.run.store if model.run else open_store(request.out, request.run_option)
    listing = list_flights(
        spelt_out(request.images), request.source_option, Recipe(), own, "IMAGES"
    )
    drawn = open_store(request.pictures, request.run_option) if request.pictures else None
    if request.fresh:
        journal.keep_only([])
    job = _Job(model, options, listing, journal, drawn, progress)

    new = [path for path, key in job.keys.items() if key not in journal]
    set_aside = job.detect_in(new)
    if len(set_aside) == len(job.keys):
        causes = "".join(f"; {path}: {cause}" for path, cause in list(set_aside.items())[:1])
        raise SkytileError(f"no image in {listing.store.url} can be used{causes}")
    flights = job.finish_flights([path for path in job.keys if path not in set_aside])

    detections, confident = Counter[str](), Counter[str]()
    for table in map(journal.table, flights):
        detections.update(_by_class(table))
        confident.update(_by_class(table.filter(pc.field("score") >= options.confident_score)))
    classes = [*model.classes, *sorted(detections.keys() - model.classes)]
    ids = Ids(_numbered(list(job.keys)), _numbered(classes))
    with store.writing(name) as sink:
        WRITERS[splitext(name)[1].lower()](map(journal.table, flights), ids, sink)
    journal.keep_only([*job.keys.values(), *flights] if model.version else [])
    return Predicted(
        out=store.url_of(name),
        images=len(job.keys) - len(set_aside),
        new_images=len(new) - len(set_aside),
        detections=detections.total(),
        category_ids=ids.categories,
        confident=dict(confident),
        set_aside=set_aside,
        remarks=[str(group) for group in grouped(listing.notices)],
    )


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
        drawn: Store | None,
        progress: Progress,
    ) -> None:
        self._model, self._options, self._listing = model, options, listing
        self._journal, self._drawn, self._progress = journal, drawn, progress
        self._slicer = slicer = Slicer.of(model.recipe, options)
        version = model.version or secrets.token_hex()
        work = digest(__version__, version, model.classes, slicer.version, options.kept_score)
        self.keys = {
            path: digest(work, listing.store.url_of(path), path, *entry)
            for path, entry in listing.images.items()
            if not path.endswith(pictures.SUFFIX)
        }

    def detect_in(self, paths: Sequence[str]) -> dict[str, str]:
        """Each result goes to the journal as it comes. Returns why images were set aside."""

        def record(result: Detected | Failed) -> Detected | Failed:
            if isinstance(result, Detected):
                self._journal.put_image(self.keys[result.path], result)
            return result

        inputs = [Input(path, self._opener(path)) for path in paths]
        results, failed = detect(self._model, self._slicer, inputs, self._options), []
        with self._progress("Detecting", len(paths), "images") as advance:
            for result in map_ahead(record, results, self._journal.requests_at_once):
                failed += [result] if isinstance(result, Failed) else []
                advance(1)
        return dict(sorted(failed))

    def finish_flights(self, paths: Sequence[str]) -> list[str]:
        """The journal's key for the table of each. One flight is in memory at a time."""
        flights, keys = defaultdict(list), []
        for path in paths:
            flights[flight_of(path)].append(path)
        pictured = self._drawn.list() if self._drawn else {}
        settings = self._options.confident_score, self._drawn and self._drawn.url
        with self._progress("Finishing", len(flights), "flights") as advance:
            for flight, members in sorted(flights.items()):
                keys.append(digest(*settings, *(self.keys[path] for path in members)))
                lacking = self._drawn and any(p + pictures.SUFFIX not in pictured for p in members)
                if lacking or keys[-1] not in self._journal:
                    self._journal.put_table(keys[-1], self._finished(flight, members))
                advance(1)
        return keys

    def _finished(self, flight: str, paths: Sequence[str]) -> pa.Table:
        keys = (self.keys[path] for path in paths)
        images = list(map_ahead(self._journal.image, keys, self._journal.requests_at_once))
        if self._drawn:
            list(map_ahead(partial(self._draw, self._drawn), images, min(usable_cores(), 8)))
        return rows_of(flight, images)

    def _draw(self, folder: Store, image: Detected) -> None:
        shown = image.found[image.found.score >= self._options.confident_score]
        blob = self._opener(image.path)()
        try:
            picture = pictures.with_boxes(blob, image.header, shown, self._model.classes)
        except BadFileError as error:
            raise SkytileError(f"cannot draw {blob.store.url_of(image.path)}: {error}") from error
        folder.write(image.path + pictures.SUFFIX, picture)

    def _opener(self, path: str) -> "partial[StoredBlob]":
        return partial(
            StoredBlob, self._listing.store, path, max(self._listing.images[path].size, 0)
        )
