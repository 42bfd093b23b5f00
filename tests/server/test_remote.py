"""A notebook on a model that a server holds."""

import threading

import pandas as pd
import pytest

import workbench as wb
from tests.commands.stage import until


def story(m, folder):
    """Most of the API, ending in what it shows."""
    (folder / "in.csv").write_text("id;text\n007;a\n008;b\n009;c\n")
    lane = m.lane("shout", reads="in", map={"t": "${upper(input.data.text)}"}, writes="out")
    m["in"].load(folder / "in.csv")
    shown = [lane.dry_run(), lane.diagnose().reason, lane.preview(2).to_dict(), lane.fire().status]
    m["in"].put(pd.DataFrame({"id": ["x"], "when": [pd.Timestamp("2030-01-01")]}))
    m["in"].update('$.id == "008"', text="changed")
    lane.start()
    with pytest.warns(wb.WorkbenchWarning, match="blocked"):
        shown.append(m.settle().parked)
    shown += [lane.parked()["cause"].tolist(), lane.results().to_dict()]
    m.lane("shout", reads="in", map={"t": "${input.data.id}"}, writes="out")
    m.settle()
    lane.rollback()
    m["out"].export(folder / "out.json")
    token = m["out"].query()[0]
    return [
        *shown,
        (folder / "out.json").read_text(),
        m.lineage(token)["place"].tolist(),
        m.events()["type"].tolist(),
        m.fires().dtypes.to_dict(),
        m.usage()["fires"].tolist(),
        lane.versions()["inscription"].tolist(),
        sorted(m.graph().edges),
        m.canvas().overview["places"],
    ]


def test_a_remote_model_behaves_as_a_local_one(remote, model, tmp_path):
    assert story(remote, tmp_path) == story(model, tmp_path)


def test_errors_keep_their_class_and_facts(remote):
    with pytest.raises(wb.NotFound) as missing:
        remote["nothing"]
    assert missing.value.facts == {"id": "nothing"}
    with pytest.raises(wb.Invalid, match="holds only JSON"):
        remote.add_place("in").put({"f": print})


def test_following_wakes_when_another_client_writes(server, remote):
    place, cursor = remote.add_place("in"), remote.connection.follow()["cursor"]
    threading.Timer(0.1, place.put, [{"n": 1}]).start()
    with server.open(remote.name, "reader") as watcher:
        [event] = watcher.connection.follow(cursor, timeout=60)["events"]
    assert event["type"] == "token.added"


def test_a_backup_lands_on_the_callers_machine(remote, tmp_path):
    remote.add_place("in").put({"n": 1})
    path = remote.backup(tmp_path / "copy.db")
    with pytest.raises(wb.Refused, match="exists"):
        remote.backup(path)
    with wb.open(path) as copy:
        assert copy.paused and copy["in"].query()[0].data == {"n": 1}


def test_a_mock_that_the_server_would_ignore_is_refused(remote):
    with pytest.raises(wb.Refused, match="would ignore"):
        remote.use_llm(wb.MockLLM(lambda request: "hi"))


def test_the_owner_of_a_server_needs_no_credential_but_others_do(server, remote):
    with pytest.raises(wb.Refused, match="WORKBENCH_CREDENTIAL"):
        wb.open(server.url, name=remote.name)
    with server.at_home(), wb.open(server.url, name=remote.name) as own:
        own.add_place("made")
    assert remote.events()["actor"].tolist() == ["client:admin"]


def test_a_credential_in_the_url_works_and_is_never_shown(server, remote):
    credential = server.credential("reader")
    url = server.url.replace("//", f"//{credential}@")
    with pytest.raises(wb.NotFound, match="There is no model 'other'") as missing:
        wb.open(url, name="other")
    with wb.open(url, name=remote.name) as opened:
        assert credential[-20:] not in f"{opened!r} {opened.connection.url} {missing.value}"


def test_a_credential_is_not_sent_unencrypted_to_another_machine():
    with pytest.raises(wb.Refused, match="not encrypted"):
        wb.open("http://workbench.invalid", name="m", credential="a:b")


def test_a_notebooks_functions_run_for_a_remote_model(remote):
    @remote.lane(reads="in", writes="parts", errors="bad")
    def split(token):
        return [{"part": part} for part in token["text"].split()]

    @remote.lane(reads="parts", writes="out", concurrency=4)
    async def shout(token):
        return {"part": token["part"].upper()}

    @remote.lane(reads="out", writes="sizes", batch=True)
    def size(frame):
        return frame.assign(size=frame["part"].str.len())

    remote["in"].put([{"text": "a bb"}, {"text": None}, {"text": "ccc"}])
    remote.settle(60)
    sizes = remote["sizes"].tokens().sort_values("size")
    assert sizes.values.tolist() == [["A", 1], ["BB", 2], ["CCC", 3]]
    assert "AttributeError" in remote["bad"].query()[0].data["traceback"]


def test_tokens_wait_while_the_remote_kernel_is_gone_or_lacks_a_name(server, remote):
    names = {}
    exec("def tag(token): return {'tag': LATER}", names)
    with server.open(remote.name) as kernel:
        kernel.lane(reads="in", writes="out")(names["tag"])
        kernel["in"].put({})
        assert kernel["tag"].diagnose().reason == "no_host"
        names["LATER"] = "now"
        kernel.settle(60)
    remote["in"].put({})
    assert remote["tag"].diagnose().reason == "no_host"
    assert [token.data for token in remote["out"].query()] == [{"tag": "now"}]


def test_a_remote_function_that_overruns_is_timed_out(remote):
    release = threading.Event()

    @remote.lane(reads="in", writes="out", errors="late", timeout_ms=50, retry=1)
    def stuck(token):
        release.wait(60)

    remote["in"].put({})
    remote.settle(60)
    release.set()
    assert remote["late"].query()[0].data["cause"] == "timeout"


def test_a_remote_function_takes_turns_with_a_lane_of_the_server(remote):
    remote.lane("rival", reads="in", writes="passed").start()
    remote.lane("call", reads="in", writes="called", function=lambda token: token)
    for n in range(4):
        remote["in"].put({"n": n})
        remote.settle(60)
    assert remote["passed"].count() == remote["called"].count() == 2


def test_a_remote_function_is_previewed_in_its_kernel(server, remote):
    @remote.lane(reads="in", routes={"half > 1": "large", "otherwise": "small"})
    async def halve(token):
        return {"half": token["n"] / 2}

    halve.stop()
    remote["in"].put([{"n": 2}, {"n": 4}, {"n": None}, {"n": 8}])
    preview = halve.preview(3)
    assert preview["half"].tolist()[:2] == [1, 2]
    assert preview["routed_to"].tolist()[:2] == ["small", "large"]
    assert "TypeError" in preview["error"][2]
    assert preview.attrs["waiting"] == remote["in"].count() == 4
    with server.open(remote.name) as other, pytest.raises(wb.Refused, match="No running kernel"):
        other["halve"].preview()


def test_a_kernel_runs_its_functions_again_once_a_refusal_is_lifted(remote, caplog):
    remote.lane("call", reads="in", writes="out", function=lambda token: token)
    remote["out"].restrict(writers=["someone-else"])
    until(lambda: "functions are not running" in caplog.text)
    remote["out"].restrict()
    remote["in"].put({})
    until(lambda: remote["out"].count())
