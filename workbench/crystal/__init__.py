"""Backtests, and free paths learned from history. Importing this registers their verbs."""

from workbench.crystal import backtest, crystallize, savings

__all__ = ["backtest", "crystallize", "savings"]
