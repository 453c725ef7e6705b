"""Every agent. The first one to recognise a record gets the file."""

from cachegap.sources.logs import claude_code, codex, copilot, gemini, opencode, pi

AGENTS = (
    claude_code.AGENT,
    codex.AGENT,
    copilot.AGENT,
    gemini.AGENT,
    opencode.AGENT,
    pi.AGENT,
)
