"""Bit streams: writing them, and adding or removing the zero that follows each 0xFF in a file."""

from skytile.core.arrays import Bytes, Ints
from skytile.images.formats.jpeg_segments import RST0
from skytile.images.kernels import inline, kernel
from skytile.images.kernels.operations import (
    CHUNK,
    copy_chunk,
    copy_chunk_at_bit,
    get,
    peek,
    put,
    put_word,
    top,
)

# Spare bytes after every stream. A block takes at most 209, and loops check bounds between blocks.
SLACK = 1024
NO_MARKER = 0

# The position in bits, and a word that ends with the bits before it.
Writer = tuple[int, int]


@inline
def write(out: Bytes, writer: Writer, value: int, count: int) -> Writer:
    """Append 1 to 56 bits."""
    position, held = writer
    held = held << (count & 63) | value
    put_word(out, position >> 3, held << (-((position & 7) + count) & 63))
    return position + count, held


@inline
def copy(out: Bytes, writer: Writer, bits: Bytes, start: int, stop: int) -> Writer:
    if stop - start > 8 * (CHUNK + 1):
        count = 8 - (writer[0] & 7)  # to reach a whole byte
        position = write(out, writer, top(peek(bits, start), count), count)[0]
        start += count
        while start + 8 * CHUNK <= stop:
            copy_chunk_at_bit(bits, start, out, position >> 3)
            start, position = start + 8 * CHUNK, position + 8 * CHUNK
        writer = position, 0
    while start + 56 < stop:
        writer = write(out, writer, top(peek(bits, start), 56), 56)
        start += 56
    if start < stop:
        writer = write(out, writer, top(peek(bits, start), stop - start), stop - start)
    return writer


@inline
def stuff(bits: Bytes, size: int, out: Bytes, to: int) -> int:
    """Copy `size` bytes to a file, which needs room for twice that and a chunk; return the end."""
    done = 0
    while done < size:
        plain = copy_chunk(bits, done, out, to)
        if plain == CHUNK:
            done, to = done + CHUNK, to + CHUNK
        elif done + plain < size:
            put(out, to + plain + 1, 0)
            done, to = done + plain + 1, to + plain + 2
        else:
            break
    return to + size - done


@kernel
def unstuff(stream: Bytes, bits: Bytes, bounds: Ints) -> tuple[int, int]:
    """Copy a file's stream to `bits`, up to the first marker that is not the next restart.

    Notes in `bounds` the bit at which each restart interval starts, and where the last one ends.
    Returns the number of intervals and the marker.
    """
    done = size = intervals = 0
    put(bounds, 0, 0)
    while done + 1 < len(stream):
        if done + CHUNK + 1 < len(stream):
            plain = copy_chunk(stream, done, bits, size)
            if plain == CHUNK:
                done, size = done + CHUNK, size + CHUNK
                continue
            done, size = done + plain, size + plain
        byte, following = get(stream, done), get(stream, done + 1)
        if byte != 0xFF or following == 0:
            put(bits, size, byte)
            done, size = done + 1 + (byte == 0xFF), size + 1
        elif following == 0xFF:  # a fill byte
            done += 1
        else:
            intervals += 1
            put(bounds, intervals, 8 * size)
            if following != RST0 + (intervals - 1) % 8 or intervals + 1 == len(bounds):
                return intervals, following
            done += 2
    return intervals, NO_MARKER
