"""Inscriptions, tokens, events and emit rules: no I/O and no clock."""
