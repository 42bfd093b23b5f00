"""Claude Code's print mode."""

from collections.abc import Sequence

from msgspec import Struct, field

from workbench.core.command import Command, Local
from workbench.core.outcome import Usage
from workbench.llm.exchange import Ending
from workbench.llm.headless.program import Program, Said, json_lines, model_option

# Not --bare, which would also ignore the login. Settings could bring hooks and wider permissions.
_ISOLATED = (
    *("claude", "--print", "--output-format", "json", "--safe-mode", "--setting-sources", ""),
    *("--strict-mcp-config", "--disable-slash-commands", "--no-session-persistence"),
    *("--permission-mode", "dontAsk"),
)
# Else "@/some/file" in a token would be replaced by that file, with no tool involved.
_NO_ATTACHMENTS = {"CLAUDE_CODE_DISABLE_ATTACHMENTS": "1"}
_SYSTEM_FILE = "system.txt"
# Allowed by their bare names, these would reach every file of the user's.
_WITHIN_FOLDER = dict.fromkeys(("Read", "Grep", "Glob"), "Read(./**)") | dict.fromkeys(
    ("Edit", "Write", "NotebookEdit"), "Edit(./**)"
)
_ENDINGS: dict[str | None, Ending] = {
    "max_tokens": "max_tokens",
    "model_context_window_exceeded": "context_window",
    "refusal": "refusal",
}


class _Tokens(Struct):
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_input_tokens: int = 0
    cache_creation_input_tokens: int = 0


class _Denial(Struct):
    tool_name: str = ""


class _Result(Struct):
    type: str
    subtype: str = ""
    is_error: bool = False
    result: str | None = None
    errors: list[str] = []
    stop_reason: str | None = None
    num_turns: int = 1
    total_cost_usd: float | None = None
    usage: _Tokens = field(default_factory=_Tokens)
    permission_denials: list[_Denial] = []


class ClaudeCode(Program):
    binary, login, reports_cost = "claude", "claude auth login", True
    login_variables = ("CLAUDE_CONFIG_DIR", "CLAUDE_CODE_OAUTH_TOKEN")

    def answering(self, name: str, system: str, prompt: str, max_tokens: int) -> Command:
        own: list[str | Local] = [
            "--tools",
            "",
            "--system-prompt-file",
            Local("file", _SYSTEM_FILE),
        ]
        return Command(
            [*_ISOLATED, *own, *model_option(name)],
            _NO_ATTACHMENTS | {"CLAUDE_CODE_MAX_OUTPUT_TOKENS": str(max_tokens)},
            _as_plain_text(prompt),
            files={_SYSTEM_FILE: system},
        )

    def coding(self, name: str, tools: Sequence[str], prompt: str) -> Command:
        # --allowedTools only spares it the question; --tools is what takes the others away.
        names = dict.fromkeys(tool.partition("(")[0] for tool in tools)
        rules = dict.fromkeys(_WITHIN_FOLDER.get(tool, tool) for tool in tools)
        own = ["--tools", ",".join(names), "--allowedTools", *rules]
        argv: list[str | Local] = [*_ISOLATED, *model_option(name), *own]
        return Command(argv, dict(_NO_ATTACHMENTS), _as_plain_text(prompt))

    def parse(self, stdout: str) -> Said | None:
        results = [line for line in json_lines(stdout, _Result) if line.type == "result"]
        if not results:
            return None
        last, used = results[-1], results[-1].usage
        read, written = used.cache_read_input_tokens, used.cache_creation_input_tokens
        usage = Usage(
            calls=max(last.num_turns, 1),
            input_tokens=used.input_tokens + read + written,
            output_tokens=used.output_tokens,
            cache_read_tokens=read,
            cache_write_tokens=written,
            cost_usd=last.total_cost_usd,
        )
        text, ending = last.result or "", _ENDINGS.get(last.stop_reason, "complete")
        error = ""
        if last.is_error or last.subtype != "success":
            error = text or "; ".join(last.errors) or last.subtype or "it gave no reason"
            ending = "max_tokens" if "output token maximum" in error else ending
        denied = sorted({denial.tool_name for denial in last.permission_denials})
        return Said(text, usage, error, ending, last.num_turns > 1, denied)


def _as_plain_text(prompt: str) -> str:
    """A prompt that begins with a slash would be run as one of the program's own commands."""
    return f"Message:\n{prompt}" if prompt.lstrip("\ufeff").lstrip()[:1] in ("/", "!") else prompt
