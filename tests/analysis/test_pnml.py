from xml.etree import ElementTree

import pytest

import workbench as wb
from tests.analysis.nets import answers, arc, counts, document, place

STEP = '<transition id="t"/>'
BODY = place("a", 5) + place("b") + STEP + arc("a", "t", 2) + arc("t", "b", 3)
PLAIN = document(BODY)


@pytest.fixture
def saved(tmp_path):
    def save(content, name="net.pnml"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


def test_imported_lanes_wait_to_be_started_and_a_repeat_changes_nothing(address, saved):
    with wb.open(**address) as model:
        imported = model.install(saved(PLAIN))
        assert (imported.lanes, imported.tokens) == (["t"], 5)
        assert list(model.net("made").lanes()["running"]) == [False]
        model.start()
        model.settle()
        assert counts(model) == {"a": 1, "b": 6}
        events = len(model.events())
        assert model.install(saved(PLAIN.replace("><", ">\r\n<"), "COPY.PNML")).repeat
        assert len(model.events()) == events
        model.verify()


def test_a_source_transition_fires_by_itself_once_started(model, saved):
    model.install(
        saved(document(place("b") + STEP + arc("t", "b", 2) + arc("b", "t", 1, "inhibitor")))
    )
    cursor = model.connection.follow()["cursor"]
    model.start()
    while not model["b"].count():
        cursor = model.connection.follow(cursor, timeout=10)["cursor"]
    assert counts(model) == {"b": 2}


def declared(encoding, name):
    named = PLAIN.replace('<place id="a">', f'<place id="a"><name><text>{name}</text></name>')
    return f'<?xml version="1.0" encoding="{encoding}"?>\n{named}'.encode(encoding)


@pytest.mark.parametrize(
    ("encoding", "name"),
    [("utf-8", "Größe"), ("UTF-16", "Größe"), ("ISO-8859-1", "Größe"), ("Shift_JIS", "在庫")],
)
def test_a_file_is_read_in_the_encoding_that_it_declares(model, saved, encoding, name):
    model.install(saved(declared(encoding, name)))
    assert model.places()["label"][0] == name


FORMS = {
    "no namespace or page": f"<pnml><net id='n'>{BODY}</net></pnml>",
    "prefixed": PLAIN.replace("<", "<p:").replace("<p:/", "</p:").replace("xmlns", "xmlns:p"),
    "a harmless doctype": '\n<!DOCTYPE pnml SYSTEM "pnml.dtd">' + PLAIN,
    "pages and references": document(
        place("a", 5)
        + "<page id='x'><page id='y'><referencePlace id='r2' ref='r1'/>"
        + "<referenceTransition id='rt' ref='t'/>"
        + arc("r2", "rt", 2)
        + f"</page>{STEP}<referencePlace id='r1' ref='a'/></page>"
        + place("b")
        + arc("t", "b", 3)
    ),
    "values": PLAIN.replace("<text>", "<value>Default,").replace("</text>", "</value>"),
    "repeated arcs": document(BODY.replace(arc("a", "t", 2), arc("a", "t") * 2)),
    "a tool's own parts": PLAIN.replace(
        "</net>",
        "<finalmarkings><marking><place idref='b'/></marking></finalmarkings>"
        "<toolspecific tool='x'><place id='ghost'/></toolspecific></net>",
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_the_ways_that_tools_write_a_net_give_one_result(model, saved, form):
    model.install(saved(FORMS[form]))
    found = model.explore()
    assert (found.states, found.bounds) == (3, {"a": 5, "b": 6})


def test_a_place_keeps_its_capacity(model, saved):
    model.install(saved(PLAIN.replace('"b">', '"b"><capacity><value>5</value></capacity>', 1)))
    assert model.explore().bounds == {"a": 5, "b": 3}


BOMB = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(12))
REFUSED = {
    "entity 'e0'": f'<!DOCTYPE pnml [<!ENTITY e0 "ha">{BOMB}]><pnml>&e12;</pnml>',
    "entity 'x'": '<!DOCTYPE pnml [<!ENTITY x SYSTEM "other.txt">]><pnml>&x;</pnml>',
    "coloured net": document(BODY, "symmetricnet"),
    "Unfold it": PLAIN.replace("inscription>", "hlinscription>"),
    "not XML.*line 1": PLAIN[:-20],
    "no <net>": "<html/>",
    "2 nets": f"<pnml><net id='x'>{BODY}</net><net id='y'/></pnml>",
    "'bb', which is not in the net": document(BODY + arc("t", "bb")),
    "joins two places": document(BODY + arc("a", "b")),
    "two nodes have the id 'a'": document(BODY + place("a")),
    "refers to itself": document(BODY + "<referencePlace id='r' ref='r'/>"),
    "'1.5'. Give a whole number": document(BODY + place("c", 1.5)),
    "weight of 0": document(BODY + arc("b", "t", 0)),
    "of type 'transport'": document(BODY + arc("b", "t", 1, "transport")),
    "over 1,000,000 tokens": document(BODY + place("c", 10**12)),
    "not an id": document(BODY + f"<transition id='{'x' * 300}'/>"),
}


@pytest.mark.parametrize("why", REFUSED)
def test_a_bad_file_is_refused_with_the_cause_and_leaves_nothing(model, saved, why):
    with pytest.raises(wb.Invalid, match=f"net.pnml.*{why}"):
        model.install(saved(REFUSED[why]))
    assert model.events().empty


def test_a_net_is_never_mixed_into_another(model, saved):
    model.lane("mine", reads="a")
    with pytest.raises(wb.Refused, match=r"already uses 'a'.*prefix"):
        model.install(saved(PLAIN))
    model.import_pnml(saved(PLAIN), prefix="x-")
    assert counts(model) == {"a": 0, "x-a": 5, "x-b": 0}


def test_an_export_has_valid_ids_no_data_and_the_same_markings(model, tmp_path):
    routes = {"n > 1": "to fix", "otherwise": "to_fix"}
    model.lane("1st <lane>", reads="größe", llm="Private ${input.data}", routes=routes, capacity=2)
    extra = {"place": "to_fix", "optional": True}
    model.lane("page", reads={"a": "to fix", "b": extra}, watches="on", writes="done")
    model["größe"].put([{"text": "Private"}] * 3)
    model["on"].put({})
    path = model.export_pnml(tmp_path / "out.pnml")
    ids = [node.get("id") for node in ElementTree.parse(path).iter() if node.get("id")]
    assert len(set(ids)) == len(ids)
    assert all(name.replace(".", "_").isidentifier() for name in ids)
    assert "Private" not in path.read_text()
    with wb.open() as again:
        again.install(path)
        assert counts(again) == counts(model)
        assert answers(again.explore()) == answers(model.explore())


def test_an_export_says_what_it_approximates(model, tmp_path):
    model.lane("log", reads="a", writes="b", retain=5)
    with pytest.warns(wb.WorkbenchWarning, match="retain of 'log'"):
        model.export_pnml(tmp_path / "out.pnml")
