"""The cache lifetimes on sale, and their prices as multiples of the input price."""

from dataclasses import dataclass

import numpy as np

READ = 0.1
OUTPUT = 5.0
# The shortest prefix that is cached. It varies by model, from 512 to 4,096.
MINIMUM_TOKENS = 1024


@dataclass(frozen=True)
class Tier:
    name: str
    words: str
    lifetime: float
    write: float
    seller: str


# Best-effort caches charge nothing to write and promise nothing. Five minutes is their
# usual minimum, and 30 is typical of OpenAI's extended retention.
AUTOMATIC = Tier("automatic", "automatic", 300.0, 1.0, "other")
RETAINED = Tier("automatic", "automatic", 1800.0, 1.0, "other")
# Gemini's explicit cache, which lasts as long as its storage is paid for.
STORED = Tier("stored", "explicit", np.inf, 1.0, "other")
FIVE_MINUTES = Tier("5m", "5-minute", 300.0, 1.25, "anthropic")
ONE_HOUR = Tier("1h", "1-hour", 3600.0, 2.0, "anthropic")
THIRTY_MINUTES = Tier("30m", "30-minute", 1800.0, 1.25, "openai")
TWELVE_HOURS = Tier("12h", "12-hour", 43200.0, 2.5, "openai")

# A seller's default comes before its longer tier.
PAID = (FIVE_MINUTES, ONE_HOUR, THIRTY_MINUTES, TWELVE_HOURS)
# Arrays hold a tier as its position here.
TIERS = (AUTOMATIC, *PAID, RETAINED)
LIFETIMES = np.array([tier.lifetime for tier in TIERS])
SELLERS = ("other", "anthropic", "openai")
