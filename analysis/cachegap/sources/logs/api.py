"""Logged API calls, in any mix: responses, bare or in the user's wrapper; LiteLLM; OpenTelemetry."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from msgspec.json import encode

from cachegap.schema import ReadOptions
from cachegap.sources.logs import otel
from cachegap.sources.logs.api_shapes import RECORD, Layout, layouts, tables
from cachegap.sources.logs.format import Format
from cachegap.sources.logs.log import Log
from cachegap.sources.logs.request import Request
from cachegap.sources.nested import CONTENT, opened
from cachegap.sources.tables.headers import INPUTS
from cachegap.sources.unpacking import MB

Record = dict[str, Any]

USAGE_KEYS = {"usage", "usageMetadata", "usage_metadata"}
LITELLM_KEYS = {"id", "call_type", "metadata", "response"}
RESPONSES = ("chat.completion", "chat.completion.chunk", "response")
STREAM = ("message_start", "message_delta")
MAX_WRAPPERS = 3
LONG_LIST = 100
BATCH = MB // 2  # of records that are taken apart together
_IN_USAGE = re.compile(
    r"(?i)((^|\.)usage(_?metadata)?|\.(token_?usage|usage_object))\.\w*token\w*(\.total)?$"
)
_SIGNS = re.compile(rb"[uU]sage|startTime|attributes|resource")
_NO_OPTIONS = ReadOptions()


def recognises(record: Record) -> bool:
    """Flat rows of counts are left to be read as a table."""
    if not _SIGNS.search(encode(record)):  # every row of a small table comes here
        return False
    for each in within(record):
        is_litellm = (
            "startTime" in each
            and "prompt_tokens" in each
            and not LITELLM_KEYS.isdisjoint(each)
        )
        if is_litellm or otel.recognises(each):
            return True
    calls = calls_in(next(iter(parts(record))))
    return any(
        (count := call.first(*INPUTS)) and _IN_USAGE.search(count.name)
        for call in calls
    )


def calls_in(record: Record) -> list[Layout]:
    return layouts(tuple(next(iter(tables([record], _NO_OPTIONS)))), _NO_OPTIONS)


def within(record: Record, depth: int = MAX_WRAPPERS) -> Iterator[Record]:
    """The record and the objects that it wraps."""
    yield record
    for inner in record.values() if depth else ():
        if isinstance(inner, dict):
            yield from within(inner, depth - 1)


def read(log: Log) -> list[Request]:
    from cachegap.sources.logs.api_calls import (
        Calls,
    )  # which needs numpy, as no agent's log does

    calls, uncounted = Calls(log), set[str]()

    def add(records: Iterable[Record]) -> None:
        for table in chain.from_iterable(
            tables(batch, log.options) for batch in batches(records)
        ):
            if not calls.add(table):
                add(
                    inner
                    for record in table[RECORD]
                    for inner in look_further(record, uncounted)
                )

    add(log.records(dict))
    requests = calls.requests()
    timed = [request for request in requests if request.time is not None]
    if untimed := len(requests) - len(timed):
        log.warn(
            f"{untimed:,} responses have no usable time; log each request's start as"
            " `time` beside it"
        )
    if sum(not (request.session or request.chain) for request in timed) > 1:
        log.warn(
            "requests that name no session are read as one conversation; log `session`"
            " beside each"
        )
    # Only the last chunk of a stream has its usage.
    if uncounted and (
        lost := uncounted.difference(request.request for request in requests)
    ):
        log.skipped += len(lost)
        log.warn(
            "skipped calls that have no counts of tokens; log each response whole, with"
            " its `usage`"
        )
    return otel.without_twins(requests)


def batches(records: Iterable[Record]) -> Iterator[list[Record]]:
    """With each of Anthropic's streams as its start, into which go the running totals that follow."""
    batch, size, stream = list[Record](), 0, list[Record]()
    for record in records:
        text = encode(record)
        event = b'"message_' in text and next(
            (e for e in within(record) if e.get("type") in STREAM), None
        )
        if event and event["type"] == "message_start":
            batch, stream = batch + stream, [record]
        elif event and stream and isinstance(event.get("usage"), dict):
            for each in within(stream[0]):
                if isinstance(each.get("usage"), dict):
                    each["usage"] |= {
                        key: n for key, n in event["usage"].items() if n is not None
                    }
        elif len(text) > 10 * LONG_LIST and (some := parts(record)) != [record]:
            yield from batches(some)
        else:
            batch.append(record)
        if (size := size + len(text)) > BATCH and batch:
            yield batch
            batch, size = [], 0
    if batch := batch + stream:
        yield batch


def parts(record: Record) -> Iterable[Record]:
    """A long list of calls under one key, as a record for each."""
    for key, items in record.items():
        is_long = (
            type(items) is list and len(items) > LONG_LIST and not CONTENT.search(key)
        )
        if is_long and not calls_in(record | {key: None}):
            return (record | {key: [item]} for item in items)
    return [record]


def look_further(record: Record, uncounted: set[str]) -> Iterable[Record]:
    """What holds the counts of a record that showed none. A call without any is noted by its id."""
    for each in within(record):
        if otel.is_export(each):
            labels = {
                key: value
                for key, value in record.items()
                if not isinstance(value, dict | list)
            }
            return (labels | span for span in otel.spans(each))
        match each.get("choices"):
            case [{"usage": dict(usage)}, *_] if (
                each.get("usage") != usage
            ):  # as Moonshot streams it
                each["usage"] = usage
                return [record]
        keys = (
            found if isinstance(found := opened(each.get("attributes")), dict) else each
        )
        is_span = (
            keys.get("gen_ai.operation.name") in otel.MODEL_CALLS
            and "error.type" not in keys
        )
        is_response = each.get("object") in RESPONSES or (
            each.get("type") == "message" and "model" in each
        )
        if is_span or is_response or not USAGE_KEYS.isdisjoint(each):
            uncounted.add(
                str(each.get("id") or each.get("responseId") or len(uncounted))
            )
            break
    return ()


FORMAT = Format(recognises, read, marks=("", "message", *STREAM))
