"""The past of a model that a server holds."""

import pytest

import workbench as wb


def test_the_past_is_read_forked_and_exported_through_a_server(server, remote, tmp_path):
    lane = remote.lane("double", reads="in", writes="out", function=lambda t: {"n": t["n"] * 2})
    lane.stop()
    [token] = remote["in"].put({"n": 1})
    then = remote.at("0s")
    lane.start()
    remote.settle(60)
    assert then["in"].count() == 1 and lane.history()["output.n"].tolist() == [2]
    assert len(remote.lineage_graph(token)) == 3 and remote.throughput().double.sum() == 1
    assert remote.waiting_times().token.tolist() == [token]
    assert remote.export_ocel(tmp_path / "log.json") == {"events": 2, "objects": 3}
    with pytest.raises(wb.Refused, match="read-only"):
        then["in"].put({})
    with then.fork() as fork:
        fork["in"].update(token, n=5)
        fork.start()
        fork.resume()
        fork.settle(60)
        assert "in 'out', n: 2 → 10" in repr(remote.compare(fork))
    with server.open(remote.name, "reader", places=["in"]) as guest:
        assert guest.at(then.event).places().id.tolist() == ["in"]
        with pytest.raises(wb.Refused):
            guest.fork()
