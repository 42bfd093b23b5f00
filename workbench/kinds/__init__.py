"""The lane kinds that have effects."""
