"""Every log format. The first one to recognise a record gets the file."""

from cachegap.sources.logs import (

    claude_code,
    codex,
    copilot,
    gemini,
    opencode,
    pi,

)

FORMATS = (
    claude_code.FORMAT,
    codex.FORMAT,
    copilot.FORMAT,
    gemini.FORMAT,
    opencode.FORMAT,
    pi.FORMAT,
)
# A format's requests carry its module's name as their `tool`, and archives keep such a name readable.
TOOLS = (
    *(each.read.__module__.rpartition(".")[2].replace("_", "-") for each in FORMATS),
    "aider",
)
