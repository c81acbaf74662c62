"""Turns the videos of a listing into sources: one for each frame that is taken."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from skytile.core.errors import BadFileError, SkytileError
from skytile.core.threads import map_ahead
from skytile.images.video import index_of
from skytile.labels import flight_of
from skytile.pipeline.scan.label_files import LabelFiles
from skytile.pipeline.scan.listing import Listing
from skytile.sources.notices import grouped, notice
from skytile.sources.suffixes import frame_name, split_frame
from skytile.storage import StoredBlob
from skytile.storage.store import BROKEN_LINK

_NO_FRAME = "has no labelled frame, so none was taken; to take some, pass --video-every 1s"


def take_frames(
    listing: Listing,
    labels: LabelFiles,
    every_s: float | None,
    known: pa.Table,
    is_new_recipe: bool,
) -> Listing:
    """With the labelled frames, and one every so often. `known` is the last run's sources, whose
    frames stand for as long as nothing about their video changes."""
    if not listing.videos:
        return listing
    known = known.select(["source", "stamp", "label_stamp"])
    frames: dict[str, set[int]] = defaultdict(set)
    changed = {video for video in listing.videos if is_new_recipe or labels.may_match_anew(video)}
    for row in known.filter(pc.match_substring(known["source"], "#")).to_pylist():
        video, number = split_frame(row["source"])
        if number is not None and video in listing.videos:
            frames[video].add(number)
            stamps = listing.videos[video].stamp, labels.stamp(row["source"])
            if stamps != (row["stamp"], row["label_stamp"].partition("/")[0]):
                changed.add(video)
    changed.update(listing.videos.keys() - frames.keys() if every_s else ())
    videos = sorted(video for video in changed if flight_of(video) not in listing.waiting)
    index = labels.label_index(videos)
    for video, sampled in sampled_frames(listing, videos, every_s).items():
        frames[video] = index.labelled_frames(video).union(sampled)
    return with_frames(listing, frames)


def sampled_frames(
    listing: Listing, videos: Collection[str], every_s: float | None
) -> dict[str, list[int]]:
    """By video. The first frame that a file lacks is among them, and so is set aside with the
    reason, as is frame 0 of a file that cannot be opened."""

    def sampled(video: str) -> list[int]:
        entry = listing.videos[video]
        if every_s is None or entry.size == BROKEN_LINK:
            return [] if every_s is None else [0]
        try:
            index = index_of(StoredBlob(listing.store, video, *entry))
        except BadFileError:
            return [0]
        return index.sampled(every_s) + [index.sound] * (index.sound < len(index.pts))

    found = map_ahead(sampled, videos, listing.store.small_reads_at_once)
    return dict(zip(videos, found, strict=True))


def with_frames(listing: Listing, frames: Mapping[str, Collection[int]]) -> Listing:
    """`frames` are by video. Each frame has its video's entry."""
    if not listing.videos:
        return listing
    taken = {
        frame_name(video, number): listing.videos[video]
        for video, numbers in frames.items()
        for number in numbers
    }
    unused = [
        notice(video, _NO_FRAME, "other") for video in listing.videos if not frames.get(video)
    ]
    notices = [*listing.notices, *unused]
    if not (taken or listing.images or listing.waiting):
        said = " ".join(str(group) for group in grouped(notices)[:3])
        raise SkytileError(f"{listing.store.url} holds no images. {said}")
    images = dict(sorted((listing.images | taken).items()))
    return replace(listing, images=images, notices=notices, digest_as_listed=listing.digest)
