"""Hashes that are the same on every machine and in every release."""

import xxhash


def digest(*parts: object) -> str:
    """A name for these values. Anything but bytes counts as its text."""
    state = xxhash.xxh3_128()
    for part in parts:
        data = part if isinstance(part, bytes) else str(part).encode(errors="surrogateescape")
        state.update(b"%d:" % len(data))
        state.update(data)
    return state.hexdigest()


def rank(seed: int, name: str) -> int:
    """The place of a name in a seeded shuffle, whatever other names there are."""
    return xxhash.xxh3_64_intdigest(f"{seed}:{name}".encode(errors="surrogateescape"))
