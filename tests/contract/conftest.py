import pytest

import workbench as wb


@pytest.fixture
def model(address):
    """Every promise here holds on both stores, and leaves a history that replays."""
    with wb.open(**address) as opened:
        yield opened
        if not opened.connection.closed:
            opened.verify()
