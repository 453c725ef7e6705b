"""Why an application's cache is little used, where no request is to blame."""

import numpy as np
import pandas as pd

from cachegap.advice.breaks import Finding
from cachegap.advice.remedies import LOG_BODIES
from cachegap.arrays import Mask
from cachegap.billing import faults
from cachegap.billing.turns import EXPIRY, Turns
from cachegap.formatting import count, percent

# Expiry is worth a mention once it takes this share of the input tokens.
MUCH_EXPIRY = 0.05
TOO_SHORT = (
    "Nothing can be cached: every prompt is under the model's minimum of {minimum}."
    " Only longer prompts, or a model with a lower minimum, would change that."
)
NEVER_READ = (
    "Calls write to the cache and hardly any reads it, which costs more than no cache."
    " If the prompts should begin alike, something in their opening changes, such as a"
    f" clock. {LOG_BODIES}"
)


def obstacles(turns: Turns, told: list[Finding]) -> list[Finding]:
    """What keeps all of someone's requests from the cache, unless it is `told`."""
    if not (is_api := turns.equals("tool", "api")).any():
        return []
    minimum = turns.prices.rule("minimum")
    could_cache = turns.long_enough | (turns.context > turns["uncached"])
    too_short = is_api & (np.bincount(turns.user, could_cache) == 0)[turns.user]
    in_vain = is_api & faults.never_read(turns) & ~faults.has_body(turns)
    leads = {"too_short": (too_short, TOO_SHORT), "never_read": (in_vain, NEVER_READ)}
    known = {(finding.contributor, finding.event) for finding in told}
    findings = []
    for event, (holds, lead) in leads.items():
        held = np.flatnonzero(holds)
        for _, group in pd.Series(held).groupby(turns.user[held]):
            rows = group.to_numpy()
            person = turns.rows["contributor"].iloc[rows[0]]
            words = lead.format(minimum=count(int(minimum[rows].min()), "token"))
            if (person, event) not in known:
                findings.append(
                    Finding(
                        person,
                        "api",
                        event,
                        len(rows),
                        np.nan,
                        rows,
                        words,
                        (),
                        plain=True,
                    )
                )
    return findings


def reasons(turns: Turns, chosen: Mask) -> list[str]:
    """What the bodies show of the `chosen` requests, in which no fault was found."""
    chosen = chosen & faults.has_body(turns)
    if not chosen.any() or chosen[faults.in_bodies(turns)["row"]].any():
        return []
    lines = ["The prompts were steady, so no miss is the prompt's fault."]
    for layer, place, where_it_helps in (
        ("prefix", "the shared prompt", turns.first),
        ("conversation", "the latest message", turns.linked),
    ):
        is_marked = faults.has_breakpoint(turns, layer)[chosen & where_it_helps]
        if len(is_marked) > 1 and is_marked.mean() < 0.5:
            lines.append(f"No breakpoint ends {place}, so it cannot be read back.")
    expired_tokens = turns.lost[chosen & (turns.cause == EXPIRY)].sum()
    expired = expired_tokens / turns.context[chosen].sum()
    if expired >= MUCH_EXPIRY:
        lines.append(f"{percent(expired, 0)} of the input had expired from the cache.")
    return lines
