from tests.faults.conftest import journal, spawn

__all__ = ["journal", "spawn"]
