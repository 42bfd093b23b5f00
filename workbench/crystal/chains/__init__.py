"""Turning the calls that an agent always makes into ordinary lanes."""
