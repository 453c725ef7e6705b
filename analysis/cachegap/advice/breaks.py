"""What each break of the cache is called, and how to avoid it."""

import pandas as pd

from cachegap.formatting import count, dollars

# Each event in words, and then what the user can do about it, if anything. Without an
# event, a break goes by the part that changed.
BREAKS: dict[str, tuple[str, ...]] = {
    "upgrade": ("an upgrade of the agent", "Start a new session after an upgrade."),
    "resume": ("resuming a session", "Leave sessions open over a short break."),
    "tool_loaded": (
        "loading a deferred tool",
        "Ask for your tools in the first prompt.",
    ),
    "lifetime_changed": (
        "a change of cache lifetime",
        "Keep one lifetime for a whole session.",
    ),
    "speed_changed": (
        "a change of speed or service tier",
        "Choose the speed as a session starts.",
    ),
    "effort_changed": ("a change of effort", "Set the effort as a session starts."),
    "remote_control": (
        "turning on remote control",
        "Turn on remote control at the start.",
    ),
    "tools_changed": ("a change of tools", "Change tools only between sessions."),
    "mcp_changed": ("a change of MCP servers", "Connect MCP servers at the start."),
    "system_changed": (
        "a change of instructions",
        "Edit instructions only between sessions.",
    ),
    "mode_changed": ("a change of mode", "Choose the permission mode at the start."),
    "many_blocks": (
        "a step of 20 or more blocks",
        "Ask for fewer than ten tool calls at once.",
    ),
    "image": ("adding an image", "Add images early in a session."),
    "thinking_dropped": (
        "a new turn that drops earlier thinking",
        "Use a model that keeps its thinking.",
    ),
    "rewind": ("a rewind", "Rewind soon after the mistake."),
    "command": ("a slash command", "Run commands that change settings early."),
    "retry": ("a retry after an error",),
    "new_day": ("a change of date",),
    "new_turn": (
        "a new turn",
        "Keep the prompt steady between turns.",
        (
            "Upgrade the agent. Remove any hook or plugin that edits the system prompt"
            " or puts the time in it."
        ),
    ),
    "prefix_version": (
        "a new version of the prefix",
        "Finish conversations on the old prefix.",
    ),
    "context_shrank": (
        "cutting earlier messages",
        "Trim the history seldom, in large steps.",
    ),
    "unstored_tail": ("the provider not storing the last tokens",),
    "routing": ("what looks like the provider's routing",),
    "tools": ("a change of tools", "Send the same tools, in the same order."),
    "system": ("a change of system prompt", "Keep the system prompt from changing."),
    "messages": ("a change of messages", "Only append to the messages."),
    "unknown": ("an unknown change",),
}
# The commonest remedies in a few words, for a team's table.
LABELS = {
    "new_turn": "steady the prompt",
    "thinking_dropped": "use a newer model",
    "tool_loaded": "load tools early",
    "lifetime_changed": "keep one lifetime",
}
IN_AGENT: dict[tuple[str, str | None], str] = {
    ("claude-code", "resume"): "Upgrade Claude Code if it is before 2.1.90.",
    ("claude-code", "mcp_changed"): "Or upgrade, and turn tool search on.",
    ("claude-code", "tool_loaded"): "Or upgrade Claude Code to 2.1.222.",
    ("claude-code", "lifetime_changed"): "In Claude Code, set promptCacheTtl.",
    (
        "claude-code",
        "thinking_dropped",
    ): "In Claude Code: Opus 4.5, Sonnet 4.6 or later.",
    ("codex", "thinking_dropped"): "In Codex: GPT-5.6 or later.",
}


def cause_words(event: str | None, part: str) -> str:
    """A break as a noun phrase."""
    return BREAKS[event or part][0]


def advice_for(event: str | None, part: str, tool: str) -> tuple[str, ...]:
    """The steps by which a user of the agent `tool` can avoid a break; none if they
    cannot.
    """
    authors_only = tool != "api" and event in (None, "context_shrank")
    if authors_only or (tool, event) == (
        "gemini",
        "thinking_dropped",
    ):  # no such Gemini model is known
        return ()
    return BREAKS[event or part][1:] + (
        (IN_AGENT[tool, event],) if (tool, event) in IN_AGENT else ()
    )


def breaks_table(breaks: pd.DataFrame) -> pd.DataFrame:
    """`Bill.breaks` with a row for each event and part, the costliest first, and how to
    avoid each.
    """
    rows = []
    for _, same in breaks.groupby(["event", "part"], dropna=False):
        (event, part, tool), extra = (
            same.iloc[0][["event", "part", "tool"]],
            same["extra"].sum(min_count=1),
        )
        evidence = "both" if len(same) > 1 else same["evidence"].iloc[0]
        cost = (
            count(same["tokens"].sum(), "token") if pd.isna(extra) else dollars(extra)
        )
        remedy = (
            " ".join(advice_for(event, part, tool))
            or f"No cure for {cause_words(event, part)}."
        )
        rows.append(
            (
                extra,
                event or "unknown",
                part,
                evidence,
                count(same["requests"].sum()),
                cost,
                remedy,
            )
        )
    table = pd.DataFrame(
        rows,
        columns=["", "broken after", "part", "evidence", "times", "cost", "remedy"],
    )
    return table.sort_values("", ascending=False).drop(columns="")
