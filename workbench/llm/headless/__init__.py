"""Claude Code and Codex, run without a terminal on the login that they already have."""

from workbench.llm.headless.claude import ClaudeCode
from workbench.llm.headless.codex import Codex
from workbench.llm.headless.program import Program

PROGRAMS: dict[str, Program] = {"claude-code": ClaudeCode(), "codex": Codex()}
