"""Codex's exec mode."""

from collections.abc import Sequence

from msgspec import Struct, field

from workbench.core.command import Command, Local
from workbench.core.outcome import Usage
from workbench.errors import Invalid
from workbench.llm.headless.program import Program, Said, json_lines, model_option

_ISOLATED = (
    *("codex", "exec", "--json", "--ephemeral", "--skip-git-repo-check"),
    *("--ignore-user-config", "--ignore-rules"),
)
_EXTRAS = (
    *("apps", "plugins", "hooks", "memories", "multi_agent", "browser_use", "computer_use"),
    *("image_generation", "skill_search", "skill_mcp_dependency_install"),
)
_LOCAL_TOOLS = ("shell_tool", "unified_exec", "js_repl", "view_image")
# No option takes apply_patch away. With no environment, it has no tool that touches a machine.
_NO_ENVIRONMENT = {"CODEX_EXEC_SERVER_URL": "none"}
_WRITING = {"Edit", "Write"}
_KNOWN_TOOLS = {"Bash", "Read", "Grep", "Glob", "WebSearch", *_WRITING}
_ONLY_WORDS = ("agent_message", "reasoning", "todo_list", "plan", "error")


class _Tokens(Struct):
    input_tokens: int = 0
    cached_input_tokens: int = 0
    output_tokens: int = 0


class _Item(Struct):
    type: str = ""
    text: str = ""


class _Error(Struct):
    message: str = ""


class _Event(Struct):
    type: str
    item: _Item | None = None
    usage: _Tokens = field(default_factory=_Tokens)
    error: _Error = field(default_factory=_Error)
    message: str = ""


def _argv(name: str, sandbox: str, off: Sequence[str], web: str, *more: str) -> list[str | Local]:
    # --disable refuses a feature that this version does not know; -c passes over it.
    settings = [f"features.{feature}=false" for feature in off]
    settings += ['approval_policy="never"', f'web_search="{web}"', *more]
    options = [word for setting in settings for word in ("-c", setting)]
    return [*_ISOLATED, "--sandbox", sandbox, *options, *model_option(name), "-"]


class Codex(Program):
    binary, login, reports_cost = "codex", "codex login", False
    login_variables = ("CODEX_HOME",)

    def answering(self, name: str, system: str, prompt: str, max_tokens: int) -> Command:
        unread = ("project_doc_max_bytes=0", "skills.include_instructions=false")
        argv = _argv(name, "read-only", (*_EXTRAS, *_LOCAL_TOOLS), "disabled", *unread)
        return Command(argv, dict(_NO_ENVIRONMENT), f"{system}\n\n{prompt}")

    def coding(self, name: str, tools: Sequence[str], prompt: str) -> Command:
        if beyond := set(tools) - _KNOWN_TOOLS:
            raise Invalid(
                f"Codex has a sandbox instead of rules, so it cannot be held to {min(beyond)!r}. "
                f"Choose from {', '.join(sorted(_KNOWN_TOOLS))}."
            )
        if "Bash" not in tools:
            raise Invalid("Codex does all its work through a shell. Add 'Bash' to 'allowedTools'.")
        sandbox = "workspace-write" if _WRITING.intersection(tools) else "read-only"
        web = "live" if "WebSearch" in tools else "disabled"
        return Command(_argv(name, sandbox, _EXTRAS, web), stdin=prompt)

    def parse(self, stdout: str) -> Said | None:
        said, ended = Said(usage=Usage(cost_usd=None)), False
        for event in json_lines(stdout, _Event):
            if event.item:
                said.acted = said.strayed = said.acted or event.item.type not in _ONLY_WORDS
                if (event.type, event.item.type) == ("item.completed", "agent_message"):
                    said.text = event.item.text
            elif event.type == "turn.completed":
                used = event.usage
                # An error before this was only a notice that it would try again.
                said.error, ended = "", True
                said.usage += Usage(
                    calls=1,
                    input_tokens=used.input_tokens,
                    output_tokens=used.output_tokens,
                    cache_read_tokens=used.cached_input_tokens,
                )
            elif event.type in ("turn.failed", "error"):
                said.error = event.error.message or event.message or "it gave no reason"
                ended = True
        return said if ended else None
