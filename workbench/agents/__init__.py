"""Agent lanes: an LLM that calls tools, within a role and within bounds."""

from workbench.agents import delegation, mcp, questions, transcripts

__all__ = ["delegation", "mcp", "questions", "transcripts"]
