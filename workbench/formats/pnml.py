"""Place/transition nets in PNML (ISO/IEC 15909-2), with the arc types that tools add to it."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import NoReturn
from xml.etree.ElementTree import Element, SubElement, TreeBuilder, indent, tostring
from xml.parsers import expat

from workbench.errors import Invalid, suggest
from workbench.files.source import Source, excerpt

MAX_BYTES = 32 * 1024 * 1024
GRAMMAR = "http://www.pnml.org/version-2009/grammar"
TOOL = "net-workbench"

_DECLARED_ENCODING = re.compile(rb"\s*<\?xml[^>]*?encoding\s*=\s*[\"']([\w.-]+)")
_COLOURED_TYPE = re.compile(r"symmetric|high-?level|hlpn|colou?red", re.IGNORECASE)
_COLOURED_LABELS = {"hlinscription", "hlinitialMarking", "condition"}
_REFERENCES = {"referencePlace": "place", "referenceTransition": "transition"}
_ARC_TYPES = {
    **dict.fromkeys(("", "normal", "regular", "input", "output"), "normal"),
    **dict.fromkeys(("inhibitor", "inhibitory", "tapninhibitor"), "inhibitor"),
    **dict.fromkeys(("read", "test"), "read"),
    "reset": "reset",
}
_NOT_IN_AN_ID = re.compile(r"[^A-Za-z0-9_.-]")
_NOT_IN_XML = re.compile("[^\t\n\r -\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


@dataclass
class Place:
    id: str
    name: str | None = None
    tokens: int = 0


@dataclass
class Transition:
    id: str
    name: str | None = None
    takes: Counter[str] = field(default_factory=Counter)
    gives: Counter[str] = field(default_factory=Counter)
    reads: Counter[str] = field(default_factory=Counter)
    """The tokens that must be there and stay, beyond those that it takes."""
    below: dict[str, int] = field(default_factory=dict)
    """Inhibitor arcs: the place must hold fewer tokens than this."""
    resets: list[str] = field(default_factory=list)

    def inhibit(self, place: str, weight: int) -> None:
        self.below[place] = min(weight, self.below.get(place, weight))


@dataclass
class PetriNet:
    id: str
    name: str | None
    places: list[Place]
    transitions: list[Transition]


def read_text(path: str | os.PathLike[str], encoding: str | None = None) -> str:
    """A file's text, in the encoding that it declares."""
    path = Path(path).expanduser()
    if path.is_file() and path.stat().st_size > MAX_BYTES:
        raise Invalid(
            f"Cannot read '{path.name}': it is over {MAX_BYTES >> 20} MiB. Split the net."
        )
    source = Source.read(path)
    declared = _DECLARED_ENCODING.match(source.content)
    # A declaration that reads as ASCII is not in UTF-16, whatever it says.
    if declared and not declared[1].lower().startswith((b"utf-16", b"utf-32")):
        encoding = encoding or declared[1].decode()
    return source.text(encoding)


def parse(text: str, net: str | None = None) -> PetriNet:
    """`net` is the id of the one to read, where there are several."""
    chosen = _choose(_tree(text), net)
    objects = list(_objects(chosen))
    labels = {label.tag for element in objects for label in element}
    if _COLOURED_TYPE.search(chosen.get("type", "")) or labels & _COLOURED_LABELS:
        _refuse_coloured()
    nodes = _nodes(objects)
    places, transitions, capacities = {}, {}, {}
    for element in objects:
        if element.tag == "place":
            place = places[element] = Place(_own_id(element), _label(element, "name"))
            place.tokens = _number(element, "initialMarking", 0)
            capacities[place.id] = _number(element, "capacity", 0)
        elif element.tag == "transition":
            transitions[element] = Transition(_own_id(element), _label(element, "name"))
    if not (places or transitions):
        raise Invalid("the net has no place and no transition. Check that it was saved whole.")
    names = Counter(map(_own_id, [*places, *transitions]))
    for name in (name for name, times in names.items() if times > 1):
        raise Invalid(f"two nodes have {excerpt(name)} in <toolspecific>. Remove it from the copy.")
    for arc in (element for element in objects if element.tag == "arc"):
        source, target = (_end(arc, side, nodes) for side in ("source", "target"))
        if source.tag == target.tag:
            raise Invalid(f"{_named(arc)} joins two {source.tag}s. Join a place and a transition.")
        inward = source.tag == "place"
        near, far = (source, target) if inward else (target, source)
        _connect(arc, places[near].id, transitions[far], inward)
    for transition in transitions.values():
        _finish(transition, capacities)
    title = _label(chosen, "name")
    return PetriNet(chosen.get("id") or "net", title, [*places.values()], [*transitions.values()])


def _tree(text: str) -> Element:
    """Tools disagree about namespaces, so only local names are kept."""
    if len(text) > MAX_BYTES:
        raise Invalid(f"it is over {MAX_BYTES >> 20} MiB. Split the net.")

    def refuse_entity(name: str, *_: object) -> NoReturn:
        raise Invalid(
            f"it uses the XML entity {excerpt(name)}, which could expand without end or read "
            "another file. Remove the DOCTYPE, and write the text out."
        )

    builder, parser = TreeBuilder(), expat.ParserCreate()
    parser.buffer_text = True
    parser.specified_attributes = True
    parser.EntityDeclHandler = parser.SkippedEntityHandler = refuse_entity
    parser.StartElementHandler = lambda tag, given: builder.start(tag.rpartition(":")[2], given)
    parser.EndElementHandler = lambda tag: builder.end(tag.rpartition(":")[2])
    parser.CharacterDataHandler = builder.data
    try:
        parser.Parse(text.lstrip("\ufeff \t\r\n"), True)
    except (expat.ExpatError, UnicodeEncodeError) as error:
        raise Invalid(f"it is not XML: {error}. Export the net as PNML again.") from None
    return builder.close()


def _choose(root: Element, wanted: str | None) -> Element:
    nets = [root] if root.tag == "net" else root.findall("net")
    ids = [net.get("id", "") for net in nets]
    if not nets:
        raise Invalid(f"there is no <net> in its <{root.tag[:40]}>. Export the net as PNML.")
    if wanted is None and len(nets) > 1:
        raise Invalid(f"it holds {len(nets)} nets. Name one with net=. {suggest('', ids)}")
    if wanted is not None and wanted not in ids:
        raise Invalid(f"it holds no net {wanted!r}. {suggest(wanted, ids)}")
    return nets[0 if wanted is None else ids.index(wanted)]


def _objects(net: Element) -> Iterator[Element]:
    """What is in the net and on its pages, however deep, in the file's order."""
    pending = list(reversed(net))
    while pending:
        if (element := pending.pop()).tag == "page":
            pending += reversed(element)
        elif element.tag in ("place", "transition", "arc", *_REFERENCES):
            yield element


def _nodes(objects: list[Element]) -> dict[str, Element]:
    """The place or transition that each id stands for."""
    nodes: dict[str, Element] = {}
    for element in (element for element in objects if element.tag != "arc"):
        if not (name := element.get("id", "").strip()):
            raise Invalid(f"a {element.tag} has no id. Give it one.")
        if nodes.setdefault(name, element) is not element:
            raise Invalid(f"two nodes have the id {excerpt(name)}. Give each its own.")
    for name, start in nodes.items():
        chain, node = {name}, start
        while node.tag in _REFERENCES:
            node = _end(node, "ref", nodes)
            if (next_name := node.get("id", "").strip()) in chain:
                raise Invalid(f"{_named(start)} refers to itself. Point it at a real node.")
            chain.add(next_name)
        if node.tag != _REFERENCES.get(start.tag, node.tag):
            raise Invalid(f"{_named(start)} refers to a {node.tag}. Point it at its own kind.")
        nodes.update(dict.fromkeys(chain, node))
    return nodes


def _end(element: Element, attribute: str, nodes: dict[str, Element]) -> Element:
    if (name := element.get(attribute, "").strip()) not in nodes:
        raise Invalid(
            f"the {attribute} of {_named(element)} is {excerpt(name)}, which is not in the net. "
            f"{suggest(name[:200], nodes)}"
        )
    return nodes[name]


def _connect(arc: Element, place: str, transition: Transition, inward: bool) -> None:
    written = _label(arc, "arctype") or _label(arc, "type") or ""
    if (kind := _ARC_TYPES.get(written.lower())) is None:
        raise Invalid(
            f"{_named(arc)} is of type {excerpt(written)}. Use normal, inhibitor, read or reset."
        )
    weight = _number(arc, "inscription", _number(arc, "weight", 1))
    if not weight:
        raise Invalid(f"{_named(arc)} has a weight of 0. Remove it, or give it a weight.")
    if kind == "normal":
        (transition.takes if inward else transition.gives)[place] += weight
    elif kind == "inhibitor":
        transition.inhibit(place, weight)
    elif kind == "read":
        transition.reads[place] = max(weight, transition.reads[place])
    elif place not in transition.resets:
        transition.resets.append(place)


def _finish(transition: Transition, capacities: dict[str, int]) -> None:
    # A read arc may be satisfied by the very tokens that the transition takes.
    transition.reads -= transition.takes
    for place in transition.resets:
        transition.takes += Counter({place: transition.reads.pop(place, 0)})
    for place, gain in (transition.gives - transition.takes).items():
        if capacities[place]:
            transition.inhibit(place, max(capacities[place] - gain + 1, 0))


def _label(element: Element, name: str) -> str | None:
    """The standard puts a label in <text>. Some tools use <value>, or an attribute."""
    label = element.find(name)
    if label is None:
        return element.get(name, "").strip() or None
    spellings = (label.findtext("text"), label.findtext("value"), label.get("value"), label.text)
    return next((text.strip() for text in spellings if text and text.strip()), None)


def _number(element: Element, name: str, default: int) -> int:
    if (text := _label(element, name)) is None:
        if element.findall(f"{name}/token") or element.findall(f"{name}/structure"):
            _refuse_coloured()
        return default
    # PIPE writes each colour and its count: "Default,2,Red,0".
    if coloured := re.fullmatch(r"Default,(\d+)((?:,[^,]+,\d+)*)", text):
        if any(number.strip("0") for number in coloured[2].split(",")[2::2]):
            _refuse_coloured()
        text = coloured[1]
    if not re.fullmatch(r"\+?[0-9]{1,18}", text):
        raise Invalid(
            f"the {name} of {_named(element)} is {excerpt(text)}. Give a whole number, in digits."
        )
    return int(text)


def _refuse_coloured() -> NoReturn:
    raise Invalid("it is a coloured net. Unfold it to a place/transition net, and export that.")


def _named(element: Element) -> str:
    return f"the {element.tag} {excerpt(element.get('id', ''))}"


def _own_id(element: Element) -> str:
    return element.findtext(f"toolspecific[@tool='{TOOL}']/id") or element.get("id", "").strip()


class _Ids:
    """XML allows fewer ids than a model does."""

    def __init__(self, names: list[str]) -> None:
        self._taken = {name for name in names if self._plain(name) == name}
        self._numbers = count(1)
        self.of = {name: name if name in self._taken else self.new(name) for name in names}

    @staticmethod
    def _plain(name: str) -> str:
        plain = _NOT_IN_AN_ID.sub("_", name)
        return plain if plain[0].isalpha() or plain[0] == "_" else f"_{plain}"

    def new(self, like: str) -> str:
        name = plain = self._plain(like)
        while name in self._taken:
            name = f"{plain}{next(self._numbers)}"
        self._taken.add(name)
        return name


def write(net: PetriNet) -> str:
    """A read arc is written as an arc each way, which every tool understands."""
    nodes: list[Place | Transition] = [*net.places, *net.transitions]
    ids = _Ids([node.id for node in nodes])
    root = Element("pnml", xmlns=f"{GRAMMAR}/pnml")
    top = SubElement(root, "net", id=ids.new(net.id), type=f"{GRAMMAR}/ptnet")
    _add_label(top, "name", net.name or net.id)
    page = SubElement(top, "page", id=ids.new("page"))
    for node in nodes:
        element = SubElement(page, type(node).__name__.lower(), id=ids.of[node.id])
        _add_label(element, "name", node.name or node.id)
        if isinstance(node, Place) and node.tokens:
            _add_label(element, "initialMarking", node.tokens)
        if ids.of[node.id] != node.id:
            SubElement(
                SubElement(element, "toolspecific", tool=TOOL, version="1"), "id"
            ).text = node.id
    for source, target, weight, kind in (a for t in net.transitions for a in _arcs(t)):
        arc = SubElement(
            page, "arc", id=ids.new("arc"), source=ids.of[source], target=ids.of[target]
        )
        if weight > 1:
            _add_label(arc, "inscription", weight)
        if kind:
            # Each of these two spellings has tools that know only it.
            SubElement(arc, "type", value=kind)
            _add_label(arc, "arctype", kind)
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _arcs(transition: Transition) -> Iterator[tuple[str, str, int, str]]:
    name, reads = transition.id, transition.reads
    yield from ((place, name, n, "") for place, n in (transition.takes + reads).items())
    yield from ((name, place, n, "") for place, n in (transition.gives + reads).items())
    yield from ((place, name, n, "inhibitor") for place, n in transition.below.items())
    yield from ((place, name, 1, "reset") for place in transition.resets)


def _add_label(element: Element, name: str, value: object) -> None:
    SubElement(SubElement(element, name), "text").text = _NOT_IN_XML.sub("\ufffd", str(value))
