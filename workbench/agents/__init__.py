"""Agent lanes: an LLM that calls tools, within a role and within bounds."""

from workbench.agents import asking, delegation, hosting, mcp, questions, transcripts

__all__ = ["asking", "delegation", "hosting", "mcp", "questions", "transcripts"]
