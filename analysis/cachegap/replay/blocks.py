"""Prompts given as block hashes: how much of each was sent before, and how lately."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cachegap import tiers
from cachegap.arrays import Floats, Mask, microseconds
from cachegap.billing.shared_prompt import last_use
from cachegap.billing.turns import Turns

# A block that so many conversations send is in a prefix, not in one history.
MANY = 10


def sendings(
    turns: Turns, rows: NDArray[np.intp]
) -> tuple[NDArray[np.int64], NDArray[Any], int]:
    """The numbered blocks of `rows` end to end, each row's count, and their size."""
    texts = pa.array(turns.rows["hash_ids"].cat.categories, pa.large_string())
    ids = pc.utf8_split_whitespace(texts).take(turns["hash_ids"][rows])
    count = pc.list_value_length(ids).to_numpy()
    block = ids.flatten().dictionary_encode().indices.to_numpy().astype(np.int64)
    return block, count, _block_size(turns.context[rows], count)


def follow(
    turns: Turns, group: NDArray[np.intp], rows: NDArray[np.intp]
) -> tuple[Floats, Floats]:
    """The tokens that `rows` find on each tier, and where the two shared layers end.

    The rows are in time order.
    """
    block, count, size = sendings(turns, rows)
    start = count.cumsum() - count
    row = np.repeat(rows, count)
    position = np.arange(len(row)) - np.repeat(start, count)
    # The same block in two groups is two entries.
    block = pd.factorize(block * (group.max() + 1) + group[row])[0]

    def leading_tokens(holds: Mask) -> Floats:
        """Each request's tokens before its first block for which `holds` is false."""
        stops = np.where(holds, np.repeat(count, count), position)
        run = np.minimum.reduceat(stops, start)
        whole_blocks = np.minimum(run, turns.context[rows] // size)
        return np.bincount(rows, whole_blocks * size, len(turns)).astype(float)

    time = microseconds(turns.rows["time"])[row]
    idle, _ = last_use(block, time, np.arange(len(row)))
    reads = [leading_tokens(idle <= lifetime) for lifetime in tiers.LIFETIMES]

    opens = turns.first | turns.sessionless
    senders = np.bincount(block, opens[row])[block]
    everyone = np.bincount(group[rows], opens[rows])[group[row]]
    shared_end = leading_tokens(senders >= everyone.clip(2))
    prefix_end = leading_tokens(senders >= everyone.clip(2, MANY))
    return np.array(reads), np.array([shared_end, prefix_end])


def _block_size(context: NDArray[np.int64], count: NDArray[Any]) -> int:
    """The size that fits most prompts, with or without a last, partial block."""
    per_block = context / count
    power_of_two = 2 ** np.round(np.log2(np.median(per_block)))
    guesses = [power_of_two, np.ceil(per_block.max()), np.floor(per_block.min())]
    sizes = np.maximum(guesses, 1)
    return int(max(sizes, key=lambda size: np.sum(abs(context - count * size) < size)))
