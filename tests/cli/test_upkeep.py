import socket
from pathlib import Path

import pytest

import workbench as wb


@pytest.fixture
def used():
    with wb.open("used") as model:
        model.lane("move", reads="in", writes="out").start()
        model["in"].put([{"n": n} for n in range(10)])
        model.settle()


def test_backup_and_prune_work_on_a_named_model(workbench, used):
    assert workbench("backup used copy.db").status == 0
    assert "exists" in workbench("backup used copy.db").err
    assert workbench("backup used copy.db --overwrite").status == 0
    assert "Removed 0 events" in workbench("prune used --before 30d").out
    assert "10 old token versions" in workbench("prune used --before 0s").out
    with wb.open("copy.db") as copy, wb.open("used") as pruned:
        assert (len(copy.fires()), len(pruned.fires())) == (10, 0)
        assert copy["out"].count() == pruned["out"].count() == 10


@pytest.mark.parametrize("line", ["backup usd a.db", "prune usd --before 1d", "migrate usd a.db"])
def test_a_misspelt_model_is_not_created(workbench, used, line):
    for _ in range(2):
        assert "Did you mean 'used'" in workbench(line).err
    assert not Path("a.db").exists()


@pytest.mark.parametrize(
    "line",
    [
        "migrate used postgresql://me:hunter2@{server}/db",
        "migrate postgresql://me:hunter2@{server}/db a.db --name a",
        "migrate used postgresql://me@{server}/db?password=hunter2",
        "migrate used postgresql://me:x@hunter2@{server}/db",
        "migrate used postgresql://me:hunter2/x@{server}/db",
        "migrate used postgresql:/me:hunter2@{server}/db",
        "migrate used a.db postgresql://me:hunter2@{server}/db",
        "backup used postgresql://me:hunter2@{server}/a.db",
    ],
)
def test_no_message_shows_a_password(workbench, used, line):
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        ended = workbench(line.format(server=f"127.0.0.1:{refusing.getsockname()[1]}"))
    assert ended.status != 0
    assert ended.err.startswith("Error: ")
    assert "hunter2" not in ended.out + ended.err
