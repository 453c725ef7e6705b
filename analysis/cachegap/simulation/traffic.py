"""Synthetic traffic, served by the cache model so that it can be billed on any tier.

This is the truth against which the replay is checked. It shares no logic with the
replay.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from cachegap.formatting import HOUR
from cachegap.simulation.prefix_cache import Cache, Prefix
from cachegap.table import assemble
from cachegap.tiers import Tier

MODELS = ("claude-opus-4-8", "claude-sonnet-4-6")
START = pd.Timestamp("2026-09-01", tz="UTC")
# The mean time by which an entry outstays its lifetime.
GRACE_SECONDS = 30.0
COMPACT_AT_TOKENS = 160_000


class Request(NamedTuple):
    seconds: float
    session: int
    model: str
    trigger: str
    reset: bool
    system: Prefix
    prompt: Prefix


def schedule(seed: int, sessions: int = 90) -> list[Request]:
    """Overlapping sessions on one system prompt, with some compactions and changes."""
    rng = np.random.default_rng(seed)
    system = Prefix().then("tools and system", 15_000)
    requests = []
    for session, seconds in enumerate(rng.exponential(HOUR, sessions).cumsum()):
        model = 0
        prompt = system
        for no in range(int(rng.lognormal(3.9, 0.8)) + 2):
            # People take minutes, and tools take seconds.
            if no == 0 or rng.random() < 0.12:
                trigger = "human"
                seconds += rng.lognormal(np.log(150), 1.6)
            else:
                trigger = "tool"
                seconds += rng.lognormal(2.0, 0.9)

            # Of a person's later turns, 2% switch the model and 6% edit the history.
            upset = rng.random() if trigger == "human" and no else 1.0
            reset = prompt.tokens > COMPACT_AT_TOKENS
            if reset:
                prompt = system.then((session, no, "summary"), 12_000)
            elif upset < 0.02:
                model = 1 - model
            elif upset < 0.08:
                history = prompt.tokens - system.tokens
                prompt = system.then((session, no, "edited"), history)
            prompt = prompt.then((session, no), int(rng.lognormal(6.5, 1.0)) + 1)
            sent = round(seconds, 3)
            requests.append(
                Request(sent, session, MODELS[model], trigger, reset, system, prompt)
            )
    return sorted(requests, key=lambda request: request.seconds)


def serve(
    requests: list[Request], tier: Tier, pings: int = 0, seed: int = 0
) -> pd.DataFrame:
    """The request table that `requests` leave on `tier`, with up to `pings` a pause."""
    rng = np.random.default_rng(seed)
    caches = {
        model: Cache(tier.lifetime, grace=lambda: rng.exponential(GRACE_SECONDS))
        for model in MODELS
    }
    rows = []
    for request in _with_pings(requests, pings, spacing=0.9 * tier.lifetime):
        time, session, model, trigger, reset, system, prompt = request
        usage = caches[model].send(time, prompt, [system, prompt])
        rows.append((time, str(session), model, trigger, reset, *usage))
    labels = ["time", "session", "model", "trigger", "reset"]
    counts = ["uncached", f"write_{tier.name}", "read"]
    table = pd.DataFrame(rows, columns=labels + counts)
    table["time"] = START + pd.to_timedelta((table["time"] * 1000).round(), unit="ms")
    return assemble([table]).requests


def _with_pings(requests: list[Request], pings: int, spacing: float) -> list[Request]:
    """Each request, repeated up to `pings` times until its session resumes."""
    sent = []
    resumes: dict[int, float] = {}
    for request in reversed(requests):
        sent.append(request)
        until = resumes.get(request.session, requests[-1].seconds + 1)
        for no in range(1, pings + 1):
            time = request.seconds + spacing * no
            if time < until:
                ping = request._replace(seconds=time, trigger="other", reset=False)
                sent.append(ping)
        resumes[request.session] = request.seconds
    return sorted(sent, key=lambda request: request.seconds)
