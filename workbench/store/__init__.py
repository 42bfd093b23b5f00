"""Schema, statements and connections. The store knows no rule of the net."""
