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

# Blocks that so many conversations send are a prefix, and not one conversation's
# history.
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
    start, row, context = (
        count.cumsum() - count,
        np.repeat(rows, count),
        turns.context[rows],
    )
    block = pd.factorize(block * (group.max() + 1) + group[row])[0]
    idle, _ = last_use(
        block, microseconds(turns.rows["time"])[row], np.arange(len(row))
    )
    position = np.arange(len(row)) - np.repeat(start, count)

    def leading(holds: Mask) -> Floats:
        run = np.minimum.reduceat(
            np.where(holds, np.repeat(count, count), position), start
        )
        return np.bincount(
            rows, np.minimum(run, context // size) * size, len(turns)
        ).astype(float)

    opens = turns.first | turns.sessionless
    senders, everyone = (
        np.bincount(block, opens[row])[block],
        np.bincount(group[rows], opens[rows])[group[row]],
    )
    ends = [
        leading(senders >= least)
        for least in (np.maximum(everyone, 2), np.clip(everyone, 2, MANY))
    ]
    return np.array(
        [leading(idle <= lifetime) for lifetime in tiers.LIFETIMES]
    ), np.array(ends)


def _block_size(context: NDArray[np.int64], count: NDArray[Any]) -> int:
    """The size that fits most prompts, with or without a last, partial block."""
    each = context / count
    sizes = np.maximum(
        [
            2 ** np.round(np.log2(np.median(each))),
            np.ceil(each.max()),
            np.floor(each.min()),
        ],
        1,
    )
    return int(max(sizes, key=lambda size: np.sum(abs(context - count * size) < size)))
