"""Synthetic traffic, served by the cache model so that it can be billed on any tier.

This is the truth against which the replay is checked. It shares no logic with the
replay.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cachegap.formatting import HOUR
from cachegap.simulation.prefix_cache import Cache, Prefix
from cachegap.table import assemble
from cachegap.tiers import Tier

MODELS = ("claude-opus-4-8", "claude-sonnet-4-6")
START = pd.Timestamp("2026-09-01", tz="UTC")
GRACE_SECONDS = 30.0


@dataclass(frozen=True)
class Request:
    seconds: float
    session: int
    model: str
    trigger: str
    reset: bool
    system: Prefix
    prompt: Prefix


def schedule(
    seed: int, sessions: int = 90, slow_median: float = 150.0
) -> list[Request]:
    """Overlapping sessions on one system prompt, with some compactions and changes."""
    rng = np.random.default_rng(seed)
    system = Prefix().then("tools and system", 15_000)
    requests = []
    for session, seconds in enumerate(rng.exponential(HOUR, sessions).cumsum()):
        model, prompt = 0, system
        for no in range(int(rng.lognormal(3.9, 0.8)) + 2):
            human = no == 0 or rng.random() < 0.12
            seconds += (
                rng.lognormal(np.log(slow_median), 1.6)
                if human
                else rng.lognormal(2.0, 0.9)
            )
            upset = rng.random() if human and no else 1.0
            reset = prompt.tokens > 160_000
            if reset:
                prompt = system.then((session, no, "summary"), 12_000)
            elif upset < 0.02:
                model = 1 - model
            elif upset < 0.08:
                prompt = system.then(
                    (session, no, "edited"), prompt.tokens - system.tokens
                )
            prompt = prompt.then((session, no), int(rng.lognormal(6.5, 1.0)) + 1)
            trigger = "human" if human else "tool"
            requests.append(
                Request(
                    round(seconds, 3),
                    session,
                    MODELS[model],
                    trigger,
                    reset,
                    system,
                    prompt,
                )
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
    sends, resumes = [], dict[int, float]()
    for request in reversed(requests):
        times = (request.seconds + 0.9 * tier.lifetime * no for no in range(pings + 1))
        until = resumes.get(request.session, requests[-1].seconds + 1)
        sends += [
            (time, no > 0, request)
            for no, time in enumerate(times)
            if no == 0 or time < until
        ]
        resumes[request.session] = request.seconds
    rows = []
    for time, is_ping, request in sorted(sends, key=lambda send: send[0]):
        usage = caches[request.model].send(
            time, request.prompt, [request.system, request.prompt]
        )
        trigger, reset = (
            ("other", False) if is_ping else (request.trigger, request.reset)
        )
        rows.append((time, str(request.session), request.model, trigger, reset, *usage))
    names = [
        "time",
        "session",
        "model",
        "trigger",
        "reset",
        "uncached",
        f"write_{tier.name}",
        "read",
    ]
    table = pd.DataFrame(rows, columns=names)
    table["time"] = START + pd.to_timedelta((table["time"] * 1000).round(), unit="ms")
    return assemble([table]).requests
