"""The values of a request's `tier` that change its price.

Any other value is the user's own label. For cache lifetimes, see `tiers`.
"""

PRICING_TIERS = frozenset({"batch", "flex", "priority", "fast", "ultrafast"})
# Ends a tier that a provider logged but that we do not know. The request is unpriced.
UNKNOWN_TIER = " (tier)"
# The Claude Console's name for prompts at long-context rates.
LONG = "200k - 1m"
