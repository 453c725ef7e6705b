"""Each request beside the best earlier one, as a log is read from top to bottom."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count, islice
from typing import NamedTuple

from cachegap.sources.prompts import body
from cachegap.sources.prompts.body import Body, Prompt, size
from cachegap.sources.prompts.differences import (
    NOTHING_SHARED,
    SMALL_SHARE,
    Difference,
    compare,
    continued,
    has_edit,
)

# Only each conversation's latest request is held, and the oldest go past this size.
MAX_CHARACTERS = 48_000_000
# A call that failed, or only counted tokens, left nothing in the cache.
_ANSWERED = re.compile(r"(output|completion)_?[tT]oken")
RECENT = 12  # conversations that are tried, of those that sent one text, or of all
LAST_BLOCKS = 40  # of a request, among which the previous one's end is looked for


class Note(NamedTuple):
    """All that is kept of a request's body. Sizes are in characters."""

    number: int  # of its record
    conversation: int
    family: int  # the same for requests that would begin alike without their faults
    prefix: int  # likewise, but an edit between conversations begins a new one
    size: int
    opening: int  # the size of its tools and system prompt
    shared: int  # with the request that it was compared with
    before_edit: int  # the part of `shared` that comes before any edit
    continues: bool
    earlier: int  # the number of that request's record
    faults: str  # as in the request table
    breakpoints: str


@dataclass(eq=False)
class Latest:
    prompt: Prompt
    note: Note
    keys: set[int]  # by which later requests find it


class History:
    def __init__(self) -> None:
        self.new_names = count()
        self.latest: dict[int, Latest] = {}  # by conversation, the oldest first
        self.characters = 0
        # By the hash of a text, the conversations that sent it, the oldest first.
        self.sent_by: dict[int, dict[int, None]] = {}

    def note(self, record: Body, number: int) -> Note | None:
        """Takes the prompt out of a record. None if it has none, or no answer."""
        prompt = body.take(request) if (request := body.find(record)) else None
        rest = body.as_text(record) if prompt else ""
        if not (prompt and _ANSWERED.search(rest)):
            return None
        prompt.model = str(record.get("modelId", prompt.model))  # as Bedrock logs it
        return self._note(prompt, number)

    def _note(self, prompt: Prompt, number: int) -> Note:
        """Compare the prompt of the record `number`, and remember it."""
        earlier, (faults, continues, shared, before_edit, edited) = self._best(prompt)
        opening = size(prompt.opening)
        own = next(self.new_names)
        is_akin = shared + edited >= opening
        begins_alike = is_akin and (continues or not has_edit(faults))
        note = Note(
            number=number,
            conversation=earlier.note.conversation if earlier and continues else own,
            family=earlier.note.family if earlier and is_akin else own,
            prefix=earlier.note.prefix if earlier and begins_alike else own,
            size=opening + size(prompt.messages.texts),
            opening=opening,
            shared=shared,
            before_edit=before_edit,
            continues=continues,
            earlier=earlier.note.number if earlier else number,
            faults="+".join(":".join(map(str, fault)) for fault in faults) or "none",
            breakpoints="+".join(map(" ".join, sorted(prompt.marks.items()))) or "none",
        )
        self._remember(Latest(prompt, note, _keys(prompt)))
        return note

    def _best(self, prompt: Prompt) -> tuple[Latest | None, Difference]:
        """The request that this one continues, or else that shares the most with it."""
        last_blocks = map(hash, reversed(prompt.messages.texts[-LAST_BLOCKS:]))
        sent_alike = self._held(prompt, map(self.sent_by.get, last_blocks))
        earlier, change = _likest(_continued(sent_alike, prompt), prompt)
        # With another system prompt, that may be a side call which quoted the user.
        if earlier and change.edited <= SMALL_SHARE * size(prompt.opening):
            return earlier, change
        began_alike = self.sent_by.get(hash(tuple(prompt.opening)))
        others = self._held(prompt, [began_alike, self.latest])
        earlier, change = _likest(_continued([*sent_alike, *others], prompt), prompt)
        if earlier:
            return earlier, change
        # Those of one prefix are alike, so the likeliest stands for them all.
        by_prefix = {old.note.prefix: old for old in reversed(others)}
        return _likest([*sent_alike, *reversed(by_prefix.values())], prompt)

    def _held(self, prompt: Prompt, groups: Iterable[dict | None]) -> list[Latest]:
        """The latest requests to the prompt's model, in each group of conversations."""
        names = [
            name
            for group in groups
            if group
            for name in islice(reversed(group), RECENT)
        ]
        held = map(self.latest.__getitem__, dict.fromkeys(names))
        return [latest for latest in held if latest.prompt.model == prompt.model]

    def _remember(self, latest: Latest) -> None:
        conversation = latest.note.conversation
        if conversation in self.latest:
            self._forget(conversation)
        self.latest[conversation] = latest
        self.characters += latest.note.size
        for key in latest.keys:
            self.sent_by.setdefault(key, {})[conversation] = None
        while self.characters > MAX_CHARACTERS:
            self._forget(next(iter(self.latest)))

    def _forget(self, conversation: int) -> None:
        latest = self.latest.pop(conversation)
        self.characters -= latest.note.size
        for key in latest.keys:
            del self.sent_by[key][conversation]
            if not self.sent_by[key]:
                del self.sent_by[key]


def _likest(
    candidates: list[Latest], prompt: Prompt
) -> tuple[Latest | None, Difference]:
    """The one that shares the most, and then differs the least. None if none shares."""
    nothing = None, NOTHING_SHARED
    return max(
        [nothing, *((old, compare(old.prompt, prompt)) for old in candidates)],
        key=lambda pair: (pair[1].shared, -pair[1].edited, -len(pair[1].faults)),
    )


def _continued(candidates: list[Latest], prompt: Prompt) -> list[Latest]:
    new = prompt.messages.texts
    return [old for old in candidates if continued(old.prompt.messages.texts, new)]


def _keys(prompt: Prompt) -> set[int]:
    """Hashes of its opening and of its last blocks."""
    return {hash(tuple(prompt.opening)), *map(hash, prompt.messages.texts[-3:])}
