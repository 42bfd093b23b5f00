"""The action of an agent lane, as its inscription states it."""

from functools import cached_property
from typing import Literal

from pydantic import Field, model_validator

from workbench.agents.mcp import Servers
from workbench.agents.roles import PROFILES, Profile, Role, flag_of
from workbench.core.inscription import Id
from workbench.kinds.llm import PromptSpec
from workbench.llm.answer import MAX_REPAIRS

DEFAULT_ANSWER_REPAIRS = 2
MEMORY_TOOLS = frozenset({"MEMORY_WRITE", "MEMORY_RECALL", "MEMORY_FOLLOW", "MEMORY_FORGET"})


class AgentSpec(PromptSpec):
    role: Role = Role.parse("r")
    capability_profile: Profile | None = None
    allowed_tools: list[str] | None = None
    """Narrows the role. THINK, DONE and FAIL need not be listed."""
    writes: list[Id] = Field(default_factory=list)
    """Places that it may write to by tool, though they are closed to other agents."""
    reads: list[Id] | None = None
    """If given, its tools reach only these places, its memory, and `writes` in order to write."""
    memory: Id | None = None
    """The place that it remembers in. This, and no flag, brings the memory tools."""
    persona: bool = False
    """It is shown its presets "context" and "journal", and its result is {"answer": ...}."""
    mcp: Servers = Field(default_factory=list)
    require_writes_to: list[Id] = Field(default_factory=list)
    auto_emit: bool = True
    one_shot: bool = False

    max_iterations: int = Field(20, ge=1, le=10_000)
    max_repeats: int = Field(3, ge=1)
    tool_repairs: int = Field(3, ge=0, le=MAX_REPAIRS)
    max_result_chars: int = Field(24_000, ge=200, le=10_000_000)
    max_history_chars: int = Field(60_000, ge=200)

    tools_model: str | None = None
    thinking_model: str | None = None
    active_tier: Literal["tools", "thinking", "low", "medium", "high"] | None = None
    llm_mode: Literal["api", "bash"] = "api"
    binary: Literal["claude", "codex"] = "claude"

    # Agentic-Nets writes these. They change nothing here.
    model_id: str | None = None
    session_id: str | None = None

    @model_validator(mode="after")
    def _can_write_what_it_must(self) -> "AgentSpec":
        if self.require_writes_to and self.only_reads:
            raise ValueError(
                "'requireWritesTo' needs a tool that writes. Give the role the 'w' flag, and "
                "leave out 'oneShot'."
            )
        return self

    @cached_property
    def tools(self) -> frozenset[str]:
        """The most that it may be offered, beside THINK, DONE and FAIL."""
        tools = frozenset() if self.one_shot else self.role.tools(self.capability_profile)
        if self.has_unknown_profile and not self.one_shot:
            # Whatever the profile was to take away, it was not what the inscription asks for.
            asked = [*(self.allowed_tools or ()), *["CREATE_TOKEN"] * bool(self.require_writes_to)]
            tools |= self.role.tools().intersection(asked)
        if self.memory and not self.one_shot:
            tools |= MEMORY_TOOLS
        return tools if self.allowed_tools is None else tools.intersection(self.allowed_tools)

    @property
    def has_unknown_profile(self) -> bool:
        return (self.capability_profile or "full") not in PROFILES

    @property
    def only_reads(self) -> bool:
        return all(flag_of(tool) in ("r", "l") for tool in self.tools)

    @property
    def answer_repairs(self) -> int:
        return self.allowed_repairs(DEFAULT_ANSWER_REPAIRS)
