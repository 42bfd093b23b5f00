"""The process that runs commands. It knows a model only through a Connection."""
