"""Gap files, and which column is meant where no header says."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from cachegap.errors import InputError, NoData
from cachegap.sources.tables.cells import SECONDS_IN, durations, unit_of
from cachegap.sources.tables.fields import TIME_ROLES, Fields, stem
from cachegap.sources.tables.grid import is_value
from cachegap.sources.tables.sheet import Column, Sheet, listed, quoted
from cachegap.sources.tables.times import holds_times
from cachegap.sources.tables.unclaimed import looks_like_tokens

_WEIGHTS = ("count", "counts", "freq", "frequency", "weight", "weights", "occurrences")
# "Gaps in minutes" states a unit, and "Last 30 days" names none. "Working hours" may.
_UNIT_IN_TITLE = re.compile(
    r"(?im)(?P<stated>\bin |[:=(\[] ?|^[#/ ]*)?(?<!\d )\b"
    r"(?P<unit>ms|(milli|micro|nano)?seconds|min(ute)?s|hours|days)\b"
)


def settle_main_column(fields: Fields, has_tokens: bool) -> None:
    """Leave `fields` with a column of gaps or columns of times, and not both."""
    sheet, chosen = fields.sheet, fields.chosen
    for column in chosen.pop("", []):
        chosen[_time_or_gap(column)] = [column]
    has_times = any(fields[role] for role in TIME_ROLES)
    is_timed = has_times or bool(fields["date"])
    if chosen.get("gap"):
        return
    if chosen.get("time") or (has_tokens and is_timed):
        chosen["gap"] = []
    elif not (fields["gap"] or has_times or has_tokens) and fields["vague_gap"]:
        fields.columns["gap"] = fields["vague_gap"]
    elif not (fields["gap"] or is_timed):
        may_have_tokens = len(sheet.columns) > 1 and any(
            map(looks_like_tokens, sheet.columns)
        )
        if has_tokens or may_have_tokens:
            _ask_for_times(fields)
        else:
            _take_only_column(fields)
    if len(fields["gap"]) > 1:
        question = f": {listed(fields['gap'])} could each be the gaps: see --column."
        sheet.ask(question, "--column", f"gap={fields['gap'][0].argument}")


def _time_or_gap(column: Column) -> str:
    is_named = stem(column.key) in ("time", "timestamp", "start", "date")
    return "time" if is_named or holds_times(column) else "gap"


def _ask_for_times(fields: Fields) -> None:
    sheet = fields.sheet
    timed = [column for column in sheet.columns if holds_times(column)]
    problem = (
        " has tokens but no `time` column. Log each request's start as `time`, or name "
        "the column with --column time=NAME, or one of gaps with --column gap=NAME."
    )
    if not timed:  # as in a summary of the logs beside it
        raise NoData(f"{sheet.path}{problem}")
    sheet.ask(problem, "--column", f"time={timed[0].argument}")
    fields.chosen["time"] = timed[:1]


def _take_only_column(fields: Fields) -> None:
    """A file of one column, or of a session and one column without headers."""
    sheet = fields.sheet
    columns = sheet.columns
    if len(columns) > 1:
        columns = [column for column in columns if column not in fields["session"]]
    valued = [column for column in columns if _holds_values(column)]
    has_headers = len(sheet.columns) > 1 and any(column.header for column in columns)
    if len(valued) != 1 or has_headers:
        choice = f" It has {listed(sheet.columns)}: choose one with --column NAME."
        problem = f"{sheet.path} has no gaps, times or tokens under a known name."
        raise NoData(problem + choice * bool(sheet.columns))
    role = _time_or_gap(valued[0])
    fields.chosen[role] = valued
    if valued[0].header:
        sheet.warn(f"column {valued[0].name} was read as the {role}s (see --column).")


def unnamed_session(fields: Fields) -> list[Column]:
    """Of two columns without headers, the one that is left names the sessions."""
    rest = [column for column in fields.sheet.columns if column not in fields.in_use()]
    if fields.sheet.headers != ["", ""] or len(rest) != 1:
        return []
    numbers_the_rows = len(rest[0].cells.unique()) == len(rest[0].cells)
    return rest if fields["gap"] or not numbers_the_rows else []


def _holds_values(column: Column) -> bool:
    first = column.text.drop_null()[:100].to_pylist()
    return 2 * sum(map(is_value, first)) >= len(first) > 0


def read(fields: Fields) -> pa.Table:
    sheet, column = fields.sheet, fields["gap"][0]
    if sheet.skipped_lines:
        raise InputError(sheet.warnings[0].replace("skipped", "gaps are lost in"))
    weights = [other for other in sheet.columns if other.key in _WEIGHTS]
    if weights and "gap" not in fields.chosen:
        question = (
            f": column {weights[0].name} may say how often each gap occurred. Give "
            f"each gap a row, or pass --column {column.number} to count each row once."
        )
        sheet.ask(question, "--column", str(column.number))
    unit = sheet.options.unit
    if fields["unit"]:
        units = fields.text("unit").fill_null("")
        column = column.holding(pc.binary_join_element_wise(column.text, units, ""))
    elif not (unit or unit_of(column.header)):
        unit = _unit_in_title(sheet)
    gaps = {"gap": durations(column, unit)}
    if fields["session"]:
        gaps["session"] = fields.text("session")
    column.warn(~column.filled, "empty, and left out.")
    sheet.skipped_lines += int((~column.filled).sum())
    return pa.table(gaps).filter(column.filled)


def _unit_in_title(sheet: Sheet) -> str | None:
    matches = list(_UNIT_IN_TITLE.finditer(sheet.title))
    units = {SECONDS_IN[match["unit"].lower()] for match in matches}
    if units <= {1}:
        return None
    unit = matches[0]["unit"]
    if len(units) > 1 or all(match["stated"] is None for match in matches):
        question = (
            f": the title {quoted(sheet.title)} may name the gaps' unit: pass --unit."
        )
        sheet.ask(question, "--unit", unit.lower())
    else:
        sheet.warn(f"the gaps were read in {unit}, as the title says (see --unit).")
    return unit
