"""How a request differs from an earlier one, in the order in which a cache reads it."""

import re
from bisect import bisect_left
from collections import Counter
from operator import eq
from typing import NamedTuple

from cachegap.sources.prompts.body import SCHEMAS, SETTINGS, Part, Prompt, as_text, size

# A change to less of a text than this leaves it the same text, with a moving part.
SMALL_SHARE = 0.1
WORTH_CACHING = 2000  # characters; about the least that any model caches
CONTEXT = 40  # characters on each side of a change, which hold the rest of a date or id
MAX_CHANGE = 4000  # characters; more is no clock or id, and would be slow to search
CLOCK_SENTENCE = 220  # characters; a clock with the words that bring it in, and CONTEXT
SHORT_MESSAGE = 40  # characters; one such as "Go on" is in many conversations
# Claude Code opens its system prompt with this. Anthropic takes it out; others don't.
BILLING_HEADER = "x-anthropic-billing-header"

_CLOCK = re.compile(
    r"(?<![a-z\d])(\d{4}-\d\d-\d\d(?:T[\d:.]+)?|\d\d?:\d\d(?::[\d.]+)?(?: ?[ap]m\b)?"
    r"|\b1[6-9]\d{8}(?:\d{3})*\b[\d.]*"
    r"|\d\d?[/.]\d\d?[/.]\d{2,4}|\b(?:mon|tues|wednes|thurs|fri|satur|sun)day\b"
    r"|(?:\d\d? )?\b(?:jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)[a-z]* \d{1,4}\b)",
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
    """Sizes are in characters."""

    faults: list[Fault]
    continues: bool
    shared: int  # what a cache could reuse without the faults
    before_edit: int  # what it could reuse if an edit is meant, and so stays
    edited: int = 0  # in the tools and the system prompt


NOTHING_SHARED = Difference([], False, 0, 0)


def compare(old: Prompt, new: Prompt) -> Difference:
    """The faults of `new`, as the next turn of `old` or as another conversation."""
    end = continued(old.messages.texts, new.messages.texts)
    if end:
        return _next_turn(old, new, end)
    return _another_conversation(old, new)


def _next_turn(old: Prompt, new: Prompt, end: int) -> Difference:
    tool_faults, in_tools = _faults("tools", old.tools, new.tools)
    system_faults, in_system = _faults("system", old.system, new.system)
    opening, edited = size(new.opening), in_tools + in_system
    is_another_agent = edited > (1 - SMALL_SHARE) * opening
    if is_another_agent and len(old.messages.texts) == 1:  # which quoted the user
        return NOTHING_SHARED
    resent = Part(new.messages.texts[:end], new.messages.origins)
    faults = _setting_faults(old, new) + tool_faults + system_faults
    faults += _history_faults(old.messages, resent)
    shared = opening + size(resent.texts)
    return Difference(faults, True, shared, shared, edited)


def _another_conversation(old: Prompt, new: Prompt) -> Difference:
    """An edit that leaves too little to cache is meant, and ends what is shared."""
    faults = [fault for fault in _setting_faults(old, new) if fault.part != "messages"]
    shared = before_edit = edited = 0
    for name, before, after in (
        ("tools", old.tools, new.tools),
        ("system", old.system, new.system),
    ):
        own, changed = _faults(name, before, after)
        kept = max(size(before.texts), size(after.texts)) - changed
        kept = min(kept, size(after.texts))
        if not has_edit(faults):
            before_edit += _before_edit(before, after, own) if has_edit(own) else kept
        if has_edit(own) and shared + kept < min(changed / SMALL_SHARE, WORTH_CACHING):
            faults = [fault for fault in faults if fault.event != "edited"]
            return Difference(faults, False, before_edit, before_edit)
        faults += own
        edited += changed
        shared += kept
    shared += _common_size(old.messages, new.messages)
    before_edit = before_edit if has_edit(faults) else shared
    return Difference(faults, False, shared, before_edit, edited)


def has_edit(faults: list[Fault]) -> bool:
    return any(fault.event == "edited" for fault in faults)


def _before_edit(old: Part, new: Part, faults: list[Fault]) -> int:
    return _common_size(old, new) + faults[0].offset


def _setting_faults(old: Prompt, new: Prompt) -> list[Fault]:
    faults = []
    for name, part in SETTINGS.items():
        was, value = old.settings.get(name), new.settings.get(name)
        if was != value:
            faults.append(Fault(part, "edited", name))
        elif value and name in SCHEMAS and as_text(was) != as_text(value):
            faults.append(Fault(part, "order", name))
    return faults


def continued(old: list[str], new: list[str]) -> int:
    """How many blocks of `new` stand for `old`, if it goes on from there. Otherwise 0.

    After a compaction, it does not go on.
    """
    if not old or len(new) < 2:
        return 0
    common = _common_blocks(old, new)
    if common == len(old):  # or is the same again, as a retry or a ping is
        return common
    end = _end_of(old, new[:-1], is_sure=0 < common == len(old) - 1)
    # A side call may quote one message from the middle of a conversation.
    if not end or (end > len(old) and not common):
        return 0
    texts = set(old)
    is_summarised = end < len(old) and new[min(common, end - 1)] not in texts
    kept = size(texts.intersection(new[:end]))
    is_telling = max(kept, len(old[-1])) > SHORT_MESSAGE
    return end if is_telling and not is_summarised else 0


def _end_of(old: list[str], new: list[str], is_sure: bool) -> int:
    """The number of the block in `new` that is the last of `old`, or nearly. Or 0.

    `is_sure` says that the blocks before it are the same, so a short text will do.
    """
    last = old[-1]
    there = new[len(old) - 1] if len(old) <= len(new) else ""
    is_telling = is_sure or len(there) > SHORT_MESSAGE
    if there == last or (there and is_telling and there in last):
        return len(old)
    if last in new:
        return len(new) - new[::-1].index(last)
    if there and _change(last, there)[2] <= SMALL_SHARE * len(last):
        return len(old)
    return 0


def _common_blocks(old: list[str], new: list[str]) -> int:
    return [*map(eq, old, new), False].index(False)


def _common_size(old: Part, new: Part) -> int:
    return size(new.texts[: _common_blocks(old.texts, new.texts)])


def _history_faults(old: Part, new: Part) -> list[Fault]:
    missing = len(old.texts) - len(new.texts)
    if missing <= 0:
        return _faults("messages", old, new)[0]
    first = _common_blocks(old.texts, new.texts)
    has_reply = any(role != "user" for *_, role in old.origins[first : first + missing])
    event = "trimmed" if has_reply else _change(old.texts[first], "")[0][0]
    return [Fault("messages", event, old.place(first))]


def _faults(part: str, old: Part, new: Part) -> tuple[list[Fault], int]:
    """The first fault of each kind in one part, and how many characters were edited."""
    if old.texts == new.texts:
        return [], 0
    first = _common_blocks(old.texts, new.texts)
    before, after = old.texts[first:], new.texts[first:]
    place = (new if after else old).place(first)
    if len(before) != len(after):
        gone, come = {*before} - {*after}, {*after} - {*before}
        return [Fault(part, "edited", place)], max(size(gone), size(come))
    if sorted(before) == sorted(after):
        return [Fault(part, "order", place)], 0
    faults: dict[str, Fault] = {}
    changed = 0
    for block, (was, text) in enumerate(zip(before, after, strict=True), first):
        if was != text:
            events, offset, edited = _change(was, text)
            changed += edited
            for event in ["header"] if was.startswith(BILLING_HEADER) else events:
                faults.setdefault(event, Fault(part, event, new.place(block), offset))
    return list(faults.values()), changed


def _change(old: str, new: str) -> tuple[list[str], int, int]:
    """The kinds of change, where the first is, and how many characters were edited."""
    most = min(len(old), len(new))
    start = bisect_left(
        range(most), True, key=lambda n: not old.startswith(new[: n + 1])
    )
    end = bisect_left(
        range(most - start), True, key=lambda n: not old.endswith(new[-n - 1 :])
    )
    before, after = (
        text[max(start - CONTEXT, 0) : len(text) - end + CONTEXT].splitlines()
        for text in (old, new)
    )
    gone, come = "\n".join(_lacking(before, after)), "\n".join(_lacking(after, before))
    edited = max(len(gone), len(come))
    if edited > MAX_CHANGE:
        return ["edited"], start, edited
    # The clocks are at the odd places, and the text around them at the even ones.
    before, after = _CLOCK.split(gone), _CLOCK.split(come)
    has_clock = before[1::2] != after[1::2]
    words, new_words = (_WORD.findall("".join(text[::2])) for text in (before, after))
    if sorted(words) == sorted(new_words):
        return ["clock" if has_clock else "order"], start, 0
    if all(map(_ID.search, _lacking(words, new_words) + _lacking(new_words, words))):
        return ["clock", "id"] if has_clock else ["id"], start, 0
    is_only_a_clock = has_clock and edited <= CLOCK_SENTENCE
    return ["clock" if is_only_a_clock else "edited"], start, edited


def _lacking(texts: list[str], others: list[str]) -> list[str]:
    """The texts that are left when each of `others` has struck out one like it."""
    spare = Counter(others)
    left = []
    for text in texts:
        if spare.get(text):
            spare[text] -= 1
        else:
            left.append(text)
    return left
