"""Agent lanes: an LLM that calls tools, within a role and within bounds."""
