"""Making a snapshot the dataset's newest."""

from skytile.core.errors import SkytileError, StorageError
from skytile.dataset.card import refresh_card
from skytile.dataset.claims import claims_of_runs
from skytile.dataset.snapshot import Snapshot, publish, snapshot_numbers
from skytile.storage import Store


class OvertakenError(SkytileError):
    pass


def overtaken(dest: Store) -> OvertakenError:
    return OvertakenError(f"another run committed to {dest.url} first")


def newest_number(dest: Store) -> int:
    return max(snapshot_numbers(dest), default=0)


def commit(dest: Store, snapshot: Snapshot, started: float | None = None) -> list[str]:
    """Returns remarks. The run `started` by `time.monotonic`."""
    # The number may be free again if it was both taken and pruned while this run worked.
    if newest_number(dest) >= snapshot.number or not publish(dest, snapshot, started):
        raise overtaken(dest)
    return tidy(dest, snapshot)


def tidy(dest: Store, snapshot: Snapshot) -> list[str]:
    """What follows a commit. The next run makes up for it, so it cannot fail this one."""
    try:
        dest.delete(claims_of_runs(dest, snapshot.number)[1])
        if refresh_card(dest, snapshot):
            return []
    except StorageError as error:
        return [f"The dataset card may be out of date until the next run: {error}."]
    return ["README.md in DEST is not skytile's and was left alone, so there is no dataset card."]
