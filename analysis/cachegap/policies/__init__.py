"""The settings that a person could choose, and which of them to choose."""

from cachegap.policies.policy import (
    CURRENT,
    NONE,
    PLAIN,
    RECORDED,
    Policy,
    Rule,
    catalogue,
)

__all__ = ["CURRENT", "NONE", "PLAIN", "RECORDED", "Policy", "Rule", "catalogue"]
