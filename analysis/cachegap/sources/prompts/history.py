"""Each request beside the best earlier one, as a log is read from top to bottom."""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import msgspec

from cachegap.sources.prompts import body
from cachegap.sources.prompts.body import Body, Prompt
from cachegap.sources.prompts.differences import Difference, compare

# Only each conversation's latest request is held, and the oldest go past this size.
MAX_CHARACTERS = 48_000_000
# A call that failed, or only counted tokens, left nothing in the cache.
_ANSWERED = re.compile(rb"(output|completion)_?[tT]oken")
RECENT = 12  # conversations that are tried when no text points to one


class Note(NamedTuple):
    """All that is kept of a request's body. Sizes are in characters."""

    number: int  # of its record
    conversation: str
    prefix: str  # the same for requests that would begin alike without their faults
    size: int
    opening: int  # the size of its tools and system prompt
    shared: int  # with the request that it was compared with
    continues: bool
    earlier: int  # the number of that request's record
    faults: str  # as in the request table
    breakpoints: str


@dataclass(eq=False)
class Latest:
    prompt: Prompt
    note: Note


class History:
    def __init__(self) -> None:
        self.name = ""  # a hash of the first call, which tells this log from others
        self.latest: dict[str, Latest] = {}  # by conversation, the oldest first
        self.characters = 0
        self.sent_by: dict[int, str] = {}  # a conversation, by the hash of a text

    def note(self, record: Body, number: int) -> Note | None:
        """Takes the prompt out of a record. None if it has none, or no answer."""
        prompt = body.take(request) if (request := body.find(record)) else None
        rest = msgspec.json.encode(record, enc_hook=str) if prompt else b""
        if not (prompt and _ANSWERED.search(rest)):
            return None
        self.name = self.name or hashlib.blake2b(rest, digest_size=4).hexdigest()
        return self._note(prompt, number)

    def _note(self, prompt: Prompt, number: int) -> Note:
        """Compare the prompt of the record `number`, and remember it."""
        earlier, (faults, shared, continues) = self._best(prompt)
        opening = prompt.size("tools", "system")
        own = f"{self.name}:{number}"
        begins_alike = earlier and shared >= opening and shared > 0
        note = Note(
            number=number,
            conversation=earlier.note.conversation if earlier and continues else own,
            prefix=earlier.note.prefix if earlier and begins_alike else own,
            size=prompt.size(),
            opening=opening,
            shared=shared,
            continues=continues,
            earlier=earlier.note.number if earlier else number,
            faults="+".join(":".join(map(str, fault)) for fault in faults) or "none",
            breakpoints="+".join(map(" ".join, sorted(prompt.marks.items()))) or "none",
        )
        self._remember(Latest(prompt, note))
        return note

    def _best(self, prompt: Prompt) -> tuple[Latest | None, Difference]:
        """The request that this one continues, or else that shares the most with it."""
        best, most = None, Difference([], 0, False)
        for earlier in self._candidates(prompt):
            difference = compare(earlier.prompt, prompt)
            if difference.continues:
                return earlier, difference
            if (difference.shared, -len(difference.faults)) > (
                most.shared,
                -len(most.faults),
            ):
                best, most = earlier, difference
        return best, most

    def _candidates(self, prompt: Prompt) -> Iterator[Latest]:
        """Those that ended on one of its messages or began alike, then recent ones."""
        messages = (hash(block.text) for block in reversed(prompt.parts["messages"]))
        pointed_to = filter(
            None, map(self.sent_by.get, (*islice(messages, 40), _keys(prompt)[0]))
        )
        recent = islice(reversed(self.latest), RECENT)
        for conversation in dict.fromkeys([*pointed_to, *recent]):
            earlier = self.latest.get(conversation)
            if earlier and earlier.prompt.model == prompt.model:
                yield earlier

    def _remember(self, latest: Latest) -> None:
        conversation = latest.note.conversation
        if replaced := self.latest.pop(conversation, None):
            self.characters -= replaced.note.size
        self.latest[conversation] = latest
        self.characters += latest.note.size
        self.sent_by |= dict.fromkeys(_keys(latest.prompt), conversation)
        while self.characters > MAX_CHARACTERS:
            self.characters -= self.latest.pop(next(iter(self.latest))).note.size


def _keys(prompt: Prompt) -> list[int]:
    """Hashes of its opening and of its last blocks, by which later ones find it."""
    opening = hash((*prompt.parts["tools"], *prompt.parts["system"]))
    return [opening, *(hash(block.text) for block in prompt.parts["messages"][-3:])]
