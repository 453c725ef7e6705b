"""64-bit hashes of texts and rows. Archives store them, so they must never change."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

_BLOCK = 1 << 15  # rows at a time, to stay in the processor's cache
HASHED_BYTES = 1024


def mix(values: np.ndarray) -> np.ndarray:
    """The SplitMix64 finaliser. It keeps zero at zero."""
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> np.uint64(31))


def hash_texts(texts: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """One uint64 for each text, from its length and its first 1024 UTF-8 bytes."""
    hashes = np.empty(len(texts), np.uint64)
    for first in range(0, len(texts), _BLOCK):
        block = pa.chunked_array(
            texts[first : first + _BLOCK].cast(pa.large_string())
        ).combine_chunks()
        offsets = np.frombuffer(block.buffers()[1], np.int64)[block.offset :][
            : len(block) + 1
        ]
        padded = bytes(
            memoryview(block.buffers()[2])[offsets[0] : offsets[-1]]
        ) + bytes(8)
        word_at = np.ndarray(len(padded) - 7, "<u8", padded, strides=(1,))
        starts, lengths = offsets[:-1] - offsets[0], np.diff(offsets)
        state = mix(lengths.astype(np.uint64))
        for done in range(0, min(lengths.max(), HASHED_BYTES), 8):
            rows = (
                slice(None) if lengths.min() > done else np.flatnonzero(lengths > done)
            )
            beyond = (8 * np.maximum(done + 8 - lengths[rows], 0)).astype(np.uint64)
            word = word_at[starts[rows] + done] << beyond >> beyond
            state[rows] = (
                mix(state[rows] ^ word) + word
            )  # adding it back makes the step one-way
        hashes[first : first + _BLOCK] = state
    return hashes


def fingerprint(columns: Iterable[tuple[str, np.ndarray]], length: int) -> np.ndarray:
    """A hash of each row of named numeric columns. A zero counts as absent."""
    total = np.zeros(length, np.uint64)
    for name, values in columns:
        salt = hash_texts(pa.array([name]))[0] | np.uint64(1)
        bits = values.view(np.uint64) if values.itemsize == 8 else values
        for first in range(0, length, _BLOCK):
            total[first : first + _BLOCK] += mix(
                bits[first : first + _BLOCK].astype(np.uint64) * salt
            )
    return total
