"""Each request beside the best earlier one, as a log is read from top to bottom."""

import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import msgspec

from cachegap.sources.prompts import body
from cachegap.sources.prompts.body import Body, Prompt
from cachegap.sources.prompts.differences import Difference, compare, is_continued

# Only each conversation's latest request is held, and the oldest go past this size.
MAX_CHARACTERS = 48_000_000
# A call that failed, or only counted tokens, left nothing in the cache.
_ANSWERED = re.compile(rb"(output|completion)_?[tT]oken")
RECENT = 12  # conversations that are tried, of those that sent one text, or of all
LAST_BLOCKS = 40  # of a request, among which the previous one's end is looked for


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
        # By the hash of a text, the conversations that sent it, the oldest first.
        self.sent_by: dict[int, dict[str, None]] = {}

    def note(self, record: Body, number: int) -> Note | None:
        """Takes the prompt out of a record. None if it has none, or no answer."""
        prompt = body.take(request) if (request := body.find(record)) else None
        rest = msgspec.json.encode(record, enc_hook=str) if prompt else b""
        if not (prompt and _ANSWERED.search(rest)):
            return None
        prompt.model = str(record.get("modelId", prompt.model))  # as Bedrock logs it
        self.name = self.name or hashlib.blake2b(rest, digest_size=4).hexdigest()
        return self._note(prompt, number)

    def _note(self, prompt: Prompt, number: int) -> Note:
        """Compare the prompt of the record `number`, and remember it."""
        earlier, (faults, shared, continues) = self._best(prompt)
        opening = prompt.size("tools", "system")
        own = f"{self.name}:{number}"
        begins_alike = earlier and shared >= opening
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
        messages = prompt.parts["messages"]
        texts = (hash(block.text) for block in messages[::-1][:LAST_BLOCKS])
        sent_alike = self._held(prompt, (self.sent_by.get(key, {}) for key in texts))
        began_alike = self.sent_by.get(_keys(prompt)[0], {})
        candidates = _continued(sent_alike, prompt)
        if not candidates:
            others = [*sent_alike, *self._held(prompt, [began_alike, self.latest])]
            candidates = _continued(others, prompt) or others
        compared = {old: compare(old.prompt, prompt) for old in candidates}
        return max(
            ((old, change) for old, change in compared.items() if change.shared),
            key=lambda pair: (pair[1].shared, -len(pair[1].faults)),
            default=(None, Difference([], 0, False)),
        )

    def _held(self, prompt: Prompt, groups: Iterable[dict[str, Any]]) -> list[Latest]:
        """The latest requests to the prompt's model, in each group of conversations."""
        names = (name for group in groups for name in islice(reversed(group), RECENT))
        held = map(self.latest.__getitem__, dict.fromkeys(names))
        return [latest for latest in held if latest.prompt.model == prompt.model]

    def _remember(self, latest: Latest) -> None:
        conversation = latest.note.conversation
        if conversation in self.latest:
            self._forget(conversation)
        self.latest[conversation] = latest
        self.characters += latest.note.size
        for key in _keys(latest.prompt):
            self.sent_by.setdefault(key, {})[conversation] = None
        while self.characters > MAX_CHARACTERS:
            self._forget(next(iter(self.latest)))

    def _forget(self, conversation: str) -> None:
        latest = self.latest.pop(conversation)
        self.characters -= latest.note.size
        for key in set(_keys(latest.prompt)):
            del self.sent_by[key][conversation]
            if not self.sent_by[key]:
                del self.sent_by[key]


def _continued(candidates: list[Latest], prompt: Prompt) -> list[Latest]:
    new = prompt.parts["messages"]
    return [
        old for old in candidates if is_continued(old.prompt.parts["messages"], new)
    ]


def _keys(prompt: Prompt) -> list[int]:
    """Hashes of its opening and of its last blocks, by which later ones find it."""
    opening = hash((*prompt.parts["tools"], *prompt.parts["system"]))
    return [opening, *(hash(block.text) for block in prompt.parts["messages"][-3:])]
