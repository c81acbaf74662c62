"""Turns the videos of a listing into sources: one for each frame that is taken."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from skytile.core.errors import BadFileError, SkytileError
from skytile.core.notices import grouped, notice
from skytile.core.suffixes import frame_name
from skytile.core.threads import map_when_waiting
from skytile.images.video import index_of
from skytile.pipeline.scan import Listing
from skytile.storage import StoredBlob
from skytile.storage.store import BROKEN_LINK

_NO_FRAME = "has no labelled frame, so none was taken; to take some, pass --video-every 1s"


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

    return dict(zip(videos, map_when_waiting(sampled, videos), strict=True))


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
    return replace(listing, images=dict(sorted((listing.images | taken).items())), notices=notices)
