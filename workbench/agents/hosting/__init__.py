"""Connected clients that stand in for a lane's LLM. Importing this registers the operations."""

from workbench.agents.hosting import operations

__all__ = ["operations"]
