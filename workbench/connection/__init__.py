"""How handles, widgets and commands reach a model."""
