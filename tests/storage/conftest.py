import pytest

import workbench as wb


@pytest.fixture
def model(address):
    with wb.open(**address) as opened:
        yield opened
        if not opened.connection.closed:
            opened.verify()
