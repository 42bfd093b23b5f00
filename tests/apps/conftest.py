from tests.contract.conftest import model

__all__ = ["model"]
