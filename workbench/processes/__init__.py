"""What every program that we start needs: its environment, its output, and its end."""
