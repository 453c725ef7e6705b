"""How a request differs from an earlier one, in the order in which a cache reads it."""

import re
from bisect import bisect_left
from collections import Counter
from typing import NamedTuple

from cachegap.sources.prompts.body import SETTINGS, Block, Prompt

# A change to less of a text than this leaves it the same text, with a moving part.
SMALL_SHARE = 0.1
CONTEXT = 40  # characters on each side of a change, which hold the rest of a date or id
MAX_CHANGE = 4000  # characters; more is no clock or id, and would be slow to search
SHORT_MESSAGE = 40  # characters; one such as "Go on" is in many conversations
# Claude Code opens its system prompt with this. Anthropic takes it out; others don't.
BILLING_HEADER = "x-anthropic-billing-header"

_CLOCK = re.compile(
    r"\d{4}-\d\d-\d\d(?:T[\d:.]+)?|\d\d?:\d\d(?::[\d.]+)?(?: ?[ap]m\b)?"
    r"|\b1[6-9]\d{8}[\d.]*"
    r"|\d\d?[/.]\d\d?[/.]\d{2,4}|\b(?:mon|tues|wednes|thurs|fri|satur|sun)day\b"
    r"|(?:\d\d? )?\b(?:jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)[a-z]* \d{1,4}\b",
    re.IGNORECASE,
)
_WORD = re.compile(r"[\w@.-]+")
_ID = re.compile(r"\d|@|^[a-f]{8}")


class Fault(NamedTuple):
    part: str
    event: str
    place: str
    offset: int = 0


class Difference(NamedTuple):
    """`shared` counts the characters that a cache could reuse without the faults."""

    faults: list[Fault]
    shared: int
    continues: bool


def compare(old: Prompt, new: Prompt) -> Difference:
    """Between conversations, a large change is on purpose, and ends what is shared."""
    continues = is_continued(old.parts["messages"], new.parts["messages"])
    faults = [
        Fault(part, "edited", name)
        for name, part in SETTINGS.items()
        if old.settings.get(name) != new.settings.get(name)
    ]
    shared = 0
    for part in ("tools", "system"):
        before, after = old.parts[part], new.parts[part]
        own, changed = _faults(part, before, after)
        is_small = changed <= SMALL_SHARE * new.size("tools", "system")
        is_new_tool = part == "tools" and any(f.event == "edited" for f in own)
        if not continues and (is_new_tool or not is_small):
            return Difference(faults, shared + _common_size(before, after), False)
        faults += own
        shared += new.size(part)
    before, after = old.parts["messages"], new.parts["messages"]
    if not continues:
        return Difference(faults, shared + _common_size(before, after), False)
    end = _end_of(before, after)
    shared += sum(len(block.text) for block in after[:end])
    return Difference(faults + _history_faults(before, after[:end]), shared, True)


def is_continued(old: list[Block], new: list[Block]) -> bool:
    """Whether `new` goes on from the end of `old`. After a compaction it does not."""
    end = _end_of(old, new)
    # A side call may quote one message from the middle of a conversation.
    if not end or (end > len(old) and old[0].text != new[0].text):
        return False
    texts = {block.text for block in old}
    kept = sum(len(block.text) for block in new[:end] if block.text in texts)
    first_change = new[min(_common_blocks(old, new), end - 1)]
    is_summarised = end < len(old) and first_change.text not in texts
    is_all_there = end == len(old) == _common_blocks(old, new)
    is_telling = is_all_there or max(kept, len(old[-1].text)) > SHORT_MESSAGE
    return is_telling and not is_summarised


def _end_of(old: list[Block], new: list[Block]) -> int:
    """How many blocks of `new` stand for `old`, if more follow them. Otherwise 0."""
    if not old:
        return 0
    last, texts = old[-1].text, [block.text for block in new[:-1]]
    if len(old) <= len(texts):
        there = texts[len(old) - 1]
        if there == last or (len(there) > SHORT_MESSAGE and there in last):
            return len(old)
    if last in texts:
        return len(texts) - texts[::-1].index(last)
    if len(old) <= len(texts) and _change(last, there)[2] <= SMALL_SHARE * len(last):
        return len(old)
    return 0


def _common_blocks(old: list[Block], new: list[Block]) -> int:
    differ = (
        n for n, (a, b) in enumerate(zip(old, new, strict=False)) if a.text != b.text
    )
    return next(differ, min(len(old), len(new)))


def _common_size(old: list[Block], new: list[Block]) -> int:
    return sum(len(block.text) for block in new[: _common_blocks(old, new)])


def _history_faults(old: list[Block], new: list[Block]) -> list[Fault]:
    if len(new) < len(old):
        first = _common_blocks(old, new)
        dropped = old[first : first + len(old) - len(new)]
        has_reply = any(block.role != "user" for block in dropped)
        event = "trimmed" if has_reply else _change(dropped[0].text, "")[0][0]
        return [Fault("messages", event, old[first].place)]
    return _faults("messages", old, new)[0]


def _faults(part: str, old: list[Block], new: list[Block]) -> tuple[list[Fault], int]:
    """The first fault of each kind in one part, and how many characters were edited."""
    first = _common_blocks(old, new)
    if first == len(old) == len(new):
        return [], 0
    before, after = ([block.text for block in blocks[first:]] for blocks in (old, new))
    place = (new[first:] or old[first:])[0].place
    if sorted(before) == sorted(after):
        return [Fault(part, "order", place)], 0
    if len(before) != len(after):
        return [Fault(part, "edited", place)], sum(map(len, {*before} ^ {*after}))
    faults: dict[str, Fault] = {}
    changed = 0
    for text, block in zip(before, new[first:], strict=True):
        if text != block.text:
            events, offset, size = _change(text, block.text)
            changed += size
            for event in ["header"] if text.startswith(BILLING_HEADER) else events:
                faults.setdefault(event, Fault(part, event, block.place, offset))
    return list(faults.values()), changed


def _change(old: str, new: str) -> tuple[list[str], int, int]:
    """The kinds of change, where the first is, and how many characters were edited."""
    most = min(len(old), len(new))
    start = bisect_left(range(most), True, key=lambda n: old[: n + 1] != new[: n + 1])
    end = bisect_left(
        range(most - start), True, key=lambda n: old[-n - 1 :] != new[-n - 1 :]
    )
    before, after = (
        Counter(text[max(start - CONTEXT, 0) : len(text) - end + CONTEXT].splitlines())
        for text in (old, new)
    )
    gone, come = (
        "\n".join(lines.elements()) for lines in (before - after, after - before)
    )
    size = max(len(gone), len(come))
    if size > MAX_CHANGE:
        return ["edited"], start, size
    has_clock = _CLOCK.findall(gone) != _CLOCK.findall(come)
    words, new_words = (Counter(_WORD.findall(_CLOCK.sub("", t))) for t in (gone, come))
    changed = list((words - new_words) + (new_words - words))
    if not changed:
        return ["clock" if has_clock else "order"], start, 0
    if all(map(_ID.search, changed)):
        return ["clock", "id"] if has_clock else ["id"], start, 0
    is_only_a_clock = has_clock and size <= 3 * CONTEXT + 100  # with its words, added
    return ["clock" if is_only_a_clock else "edited"], start, size
