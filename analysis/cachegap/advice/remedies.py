"""What each cause of a miss is called, and the remedies that a source supports.

Claude Code's guide says that a change of permission mode, a command, a rewind and an
edit of its instructions keep the cache, and that images break it only when old ones are
removed. So those have no remedy. Deferred tools are meant to keep it too, but the
provider logged a change of tools after about half of the loads in the ensemble.
"""

from typing import NamedTuple

# Each event as it follows "missed after".
WORDS = {
    "upgrade": "an upgrade of the agent",
    "resume": "resuming a session",
    "tool_loaded": "loading a tool in mid-session",
    "lifetime_changed": "a change of cache lifetime",
    "lifetime_dropped": "the lifetime dropped to 5 minutes",
    "speed_changed": "a change of speed or service tier",
    "effort_changed": "a change of effort",
    "remote_control": "turning on remote control",
    "tools_changed": "a change of tools",
    "mcp_changed": "a change of MCP servers",
    "system_changed": "a change of instructions",
    "mode_changed": "a change of mode",
    "hook_context": "a hook added context",
    "many_blocks": "many tool calls at once",
    "image": "a turn with an image",
    "thinking_dropped": "the model dropped its thinking",
    "rewind": "a rewind",
    "command": "a slash command",
    "retry": "a retry",
    "new_day": "a change of date",
    "new_turn": "a typed prompt",
    "prefix_version": "a new version of the prompt",
    "context_shrank": "earlier messages were cut",
    "unstored_tail": "the provider did not store the end",
    "routing": "the request seemed to reach another cache",
    "never_read": "a write that no request read",
    "no_breakpoint": "a shared prompt with no breakpoint",
    "clock": "a date or time in the prompt changed",
    "id": "an id in the prompt changed",
    "order": "the same items came in another order",
    "trimmed": "the oldest messages were dropped",
    "edited": "an earlier part of the request changed",
}
CAUSE_WORDS = {
    "new tokens": "it was new, or had never been cached",
    "expiry": "the cache had expired",
    "reset": "the conversation was cleared or compacted",
    "model switch": "the model was switched",
    "changed prefix": "the cache missed before it expired",
    "not logged per request": "only totals were logged",
}
CLAUDE_CODE = "https://code.claude.com/docs/en/prompt-caching"
ANTHROPIC = "https://platform.claude.com/docs/en/build-with-claude/prompt-caching"


class Remedy(NamedTuple):
    step: str
    source: str


_STEADY_TOOLS = Remedy(
    "Connect MCP servers and plugins as a session starts, and leave tool search on.",
    CLAUDE_CODE,
)
# By agent and event. An agent's documents say nothing of other agents.
REMEDIES = {
    ("claude-code", "hook_context"): Remedy(
        "Stop your PreToolUse and PostToolUse hooks from returning `additionalContext`."
        " SessionStart and UserPromptSubmit hooks can add it safely.",
        "https://github.com/anthropics/claude-code/issues/83913",
    ),
    ("claude-code", "lifetime_dropped"): Remedy(
        "Setting `promptCacheTtl` in `~/.claude/settings.json` keeps one lifetime. It"
        " needs Claude Code 2.1.242.",
        CLAUDE_CODE,
    ),
    ("claude-code", "tool_loaded"): Remedy(
        "Name the tools that you will need in your first prompt, so that they load"
        " while the conversation is short.",
        CLAUDE_CODE,
    ),
    ("claude-code", "tools_changed"): _STEADY_TOOLS,
    ("claude-code", "mcp_changed"): _STEADY_TOOLS,
    ("claude-code", "resume"): Remedy(
        "Leave a session open over a short break.", CLAUDE_CODE
    ),
    ("claude-code", "effort_changed"): Remedy(
        "Choose the effort as a session starts.", CLAUDE_CODE
    ),
    ("claude-code", "speed_changed"): Remedy(
        "If you want fast mode, turn it on as a session starts.", CLAUDE_CODE
    ),
    ("claude-code", "thinking_dropped"): Remedy(
        "Later models of the same family keep their thinking: from Sonnet 4.6, Opus 4.5"
        " and Haiku 5.5. Compare their prices before you change.",
        "https://platform.claude.com/docs/en/build-with-claude/thinking/reference"
        "/context-and-caching",
    ),
    ("api", "prefix_version"): Remedy(
        "Let each conversation finish on the prompt that it began with.", ANTHROPIC
    ),
    ("api", "context_shrank"): Remedy(
        "Trim the history seldom, and in large steps.", ANTHROPIC
    ),
}


LOG_BODIES = (
    "Log the whole requests, and cachegap will find the place: see the manual's page"
    ' "Find out why your cache misses".'
)
# For faults that the bodies or a steady signature show, in any agent or application.
CURES = {
    "clock": ("Move the date or time into the latest message.",),
    "id": ("Move the id out of the shared prompt, into the user's message.",),
    "order": ("Build this text in a fixed order, such as by sorting what it lists.",),
    "trimmed": ("Trim the history seldom, and in large steps.",),
    "edited": ("Move what changes out of the system prompt, into the user's message.",),
    "routing": (
        "Send all of a conversation's requests to one account and region.",
        "Look for a proxy or load balancer that deals them out among several. On"
        " OpenAI, also send one `prompt_cache_key` with them.",
    ),
    "never_read": (
        "Find what changes at the start of the prompt, such as a clock or an id.",
        "Move it into the latest message, and put a breakpoint where the part that"
        f" stays the same ends. {LOG_BODIES}",
    ),
}


def cure(event: str, part: str, where: str | None) -> tuple[str, ...]:
    """One of `CURES`, unless the fault is in a setting or in a past message."""
    if where and "[" not in where:
        keys = ", with its keys in one order" if event == "order" else ""
        return (f"Keep `{where}` the same from one request to the next{keys}.",)
    if part == "tools" and event == "order":
        return ("Send the tools, and the keys in their schemas, in a fixed order.",)
    if part == "tools" and event == "edited":
        return ("Send the same tools, in the same words, with every request.",)
    if where and part == "messages" and event != "trimmed":
        return ("Send each past message again exactly as it was first sent.",)
    return CURES[event]


def why(cause: str, event: object = None) -> str:
    """Why input was not read from the cache, in a few words for a table."""
    if not isinstance(event, str):
        return "no known reason" if cause == "changed prefix" else CAUSE_WORDS[cause]
    if event in ("routing", "unstored_tail"):
        return WORDS[event]
    if event == "new_turn":
        return "unknown, at a typed prompt"
    return f"after {WORDS[event]}"
