"""Cuts a transcript down to what the readers look at, without the host's words to its model."""

import re

# A reader that comes to need another key or kind of row adds it here.
KEYS = {
    host: set(keys.split())
    for host, keys in {
        "v1": """info parts id sessionID parentID role agent model time completed created finish
            error summary tokens cost type text synthetic ignored auto tool state status input
            output modelID providerID permission patterns metadata exit""",
        "v2": """id sessionID type text metadata autoloop agent content name state status input
            error model files finish tokens cost outcome summary action resources title fields
            description exit""",
        "claude": """type subtype timestamp message id model content text name input stop_reason
            usage input_tokens output_tokens cache_read_input_tokens cache_creation_input_tokens
            cache_creation ephemeral_1h_input_tokens tool_use_id toolDenialKind toolDenialBeforeRun
            permissionDecision decision isMeta isCompactSummary isApiErrorMessage error apiError
            apiErrorType apiErrorStatus apiErrorIsTransient quotaLimits status resetsAt retryInMs
            preventContinuation operation attachment prompt hookEvent command thinking is_error
            toolUseResult interrupted backgroundTaskId returnCodeInterpretation""",
        "codex": """type timestamp payload metadata compaction_output role content text name
            namespace call_id arguments input action output item server tool response_id model
            usage info last_token_usage input_tokens cached_input_tokens cache_write_input_tokens
            output_tokens reasoning_output_tokens error collaboration_mode_kind model_provider
            thread_settings model_provider_id summary id command status aggregated_output
            exit_code""",
    }.items()
}
_CLAUDE_ROWS = ("assistant", "user", "system", "queue-operation")
_ATTACHMENTS = (
    *("hook_additional_context", "queued_command"),
    *("hook_non_blocking_error", "hook_stopped_continuation"),
)
_CODEX_ROWS = ("session_meta", "response_item", "event_msg", "token_usage_record", "compacted")
_WHOLE = ("input", "arguments", "action", "tokens", "model", "error")
_REFERENCE = re.compile(r"\[autoloop ref \w+\]")
# The start of a host's message, where that is what a reader knows it by.
_OPENING = re.compile(
    r"(?:<[\w-]+>\n?)+|\[autoloop\]|\[Request interrupted by user|The user has specified a rule"
    r"|The user (?:rejected|dismissed)"
)
_CUT = "…"
_LONGEST = 70
_LONGEST_OUTPUT = 250


def trimmed(host, rows):
    return [_shrunk(row, KEYS[host]) for row in rows if _is_kept(host, row)]


def _is_kept(host, row):
    if host == "claude":
        return row["type"] in _CLAUDE_ROWS or row.get("attachment", {}).get("type") in _ATTACHMENTS
    if host != "codex":
        return True
    payload = row["payload"]
    if payload.get("role") in ("developer", "user"):
        text = str(payload)
        return bool(_REFERENCE.search(text)) or "<subagent_notification>" in text
    if "item" in payload:
        return payload["item"]["type"] in ("UserMessage", "McpToolCall", "CommandExecution")
    return row["type"] in _CODEX_ROWS


def _shrunk(value, keys, longest=_LONGEST):
    if isinstance(value, str):
        if len(value) <= longest:
            return value
        opening = _OPENING.match(value)
        return "".join([opening[0] if opening else "", _CUT, *_REFERENCE.findall(value)])
    if isinstance(value, list):
        return [_shrunk(item, keys, longest) for item in value]
    if not isinstance(value, dict):
        return value
    if value.get("isApiErrorMessage"):  # it is for the person, and its words tell its kind
        longest = 1000
    elif "call_id" in value:  # Codex wraps a result in lines that the reader takes off
        longest = _LONGEST_OUTPUT
    return {
        key: inner if _is_whole(key, inner) else _shrunk(inner, keys, longest)
        for key, inner in value.items()
        if key in keys
    }


def _is_whole(key, value):
    # As text, an error is what a tool told the model.
    return key in _WHOLE and not (key == "error" and isinstance(value, str))
