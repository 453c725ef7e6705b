"""Data made fit for a book, which its author may publish. The numbers stay as they are."""

import re
from collections import Counter
from dataclasses import replace
from functools import cache

import pandas as pd

from cachegap.formatting import count
from cachegap.schema import TOOLS
from cachegap.table import Data
from cachegap.table.pseudonyms import PUBLIC, hidden, pseudonym, renamed

# A book shows more than an archive keeps: the labels that its chapters compare, where they are plain
# words; numbered contributors; and random session ids, by which a miss can be found again.
_WORDS = r"([a-z\d]|[ _+()-]|(?<=\d)\.(?=\d)){1,40}"
_SHOWN = PUBLIC | {
    "contributor": r"[a-z]?\d{1,4}",
    "session": r"[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}|[a-z]?\d{1,4}",
    **dict.fromkeys(("prefix_version", "tier", "outcome"), _WORDS),
}
_MODEL_WORDS = (
    "unknown private synthetic ft m us eu apac global local free latest gguf review"
)
_PLACE = re.compile(r".*(?:[/\\][^:]*|\.\w{1,8}): |.*?: ", re.DOTALL)
_QUOTED = re.compile(r"""(?<!\w)('(\\.|[^'])*'|"(\\.|[^"])*")""")


def shareable(data: Data) -> Data:
    """The same requests without addresses, paths, customers' or deployments' names, or files' names."""

    def clean(rows: pd.DataFrame) -> pd.DataFrame:
        return hidden(
            rows.assign(model=renamed(rows["model"], public_model)), TOOLS, _SHOWN
        )

    if data.shareable:
        return data
    warnings = Counter(map(_without_place, data.warnings))
    return replace(
        data,
        requests=clean(data.requests),
        totals=clean(data.totals),
        warnings=tuple(
            f"In {count(files, 'file')}: {warning}"
            for warning, files in warnings.items()
        ),
        gap_files=(),
        individuals=frozenset(),
        shareable=True,
    )


def public_model(name: str) -> str:
    """The name with a hash for each word that no listed model has, so that it is priced as before."""

    def shown(word: re.Match[str]) -> str:
        plain = word[0].lower()
        return (
            word[0] if plain in _public_words() else "private" + pseudonym(plain)[2:8]
        )

    return name if name == pseudonym(name) else re.sub(r"[^\W\d_]+|\d{9,}", shown, name)


@cache
def _public_words() -> frozenset[str]:
    from genai_prices import data_snapshot

    providers = data_snapshot.get_snapshot().providers
    names = [_MODEL_WORDS, PUBLIC["provider"], PUBLIC["tier"]]
    names += [
        f"{provider.id} {model.id}"
        for provider in providers
        for model in provider.models
    ]
    return frozenset(re.findall("[a-z]+", " ".join(names).lower()))


def _without_place(warning: str) -> str:
    if warning.startswith(
        "Passed over"
    ):  # the reason may quote anything from a file that is not data
        return "nothing could be read."
    warning = _QUOTED.sub("“…”", _PLACE.sub("", warning, count=1))
    return re.sub(r"\S*(@|\\|/(?!A\b))\S*", "…", warning)
