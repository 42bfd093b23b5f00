"""Choosing, calling and pricing LLMs. No SDK is imported until a call needs it."""

from workbench.llm.exchange import ToolCall
from workbench.llm.mock import MockLLM, MockRequest

__all__ = ["MockLLM", "MockRequest", "ToolCall"]
