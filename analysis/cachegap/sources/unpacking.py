"""The bytes of a plain, gzip or zstd file, with a limit on how far it may expand."""

import gzip
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import BinaryIO

import zstandard

from cachegap.errors import InputError

MB = 2**20
MAX_EXPANSION = 300  # unpacked bytes per packed byte, beyond FREE_EXPANSION
FREE_EXPANSION = 64 * MB
UNREADABLE = (OSError, EOFError, zlib.error, zstandard.ZstdError)


class TooLarge(InputError):
    """A file that expands past the limit. The message does not name the file."""


def most_unpacked(packed: int) -> int:
    """The limit on what so many packed bytes may unpack to."""
    return FREE_EXPANSION + MAX_EXPANSION * packed


def chunks(path: Path, size: int = 4 * MB) -> Iterator[bytes]:
    """The file unpacked, in pieces of about `size`.

    Raises `TooLarge`, or one of `UNREADABLE`.
    """
    with path.open("rb") as file:
        produced = 0
        held: list[bytes] = []  # what may yet prove to be a bomb is not worth decoding
        for chunk in filter(None, _unpacked(file, size)):
            consumed = file.tell()
            produced += len(chunk)
            held.append(chunk)
            if produced > most_unpacked(consumed):
                raise TooLarge(
                    f"it decompresses to over {MAX_EXPANSION} times its size"
                )
            if produced <= MAX_EXPANSION * consumed:
                yield from held
                held.clear()
        yield from held


def _unpacked(file: BinaryIO, size: int) -> Iterator[bytes]:
    magic = file.read(4)
    file.seek(0)
    if magic != zstandard.FRAME_HEADER:
        read = (
            gzip.GzipFile(fileobj=file).read1
            if magic.startswith(b"\x1f\x8b")
            else file.read
        )
        yield from iter(partial(read, size), b"")
        return
    # Frame by frame, since a stream reader does not notice a cut. A kilobyte unpacks
    # to 32 MB at most.
    decompressor = zstandard.ZstdDecompressor()
    frame = decompressor.decompressobj()
    while packed := frame.unused_data or file.read(1024):
        frame = decompressor.decompressobj() if frame.eof else frame
        yield frame.decompress(packed)
    if not frame.eof:
        raise EOFError("the compressed file is cut short")
