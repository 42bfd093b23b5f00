"""The grammar, and the parser that turns text into a tree."""

import math
import re
from dataclasses import replace
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

from workbench.language.source import (
    ESCAPE_ADVICE,
    MAX_DEPTH,
    QUOTED,
    check_size,
    invalid_at,
    unescape,
)
from workbench.language.tree import Apply, Constant, Node, Ordering, Path, Quoted, Select, Step

if TYPE_CHECKING:
    from lark import Lark, Token

# No word is reserved. The lexer tries only the terminals that can come next, and the few keywords
# that can stand where a name can (FROM, ORDER BY, LIMIT, NOT) look ahead to tell which is meant.
_GRAMMAR = r"""
start: (_FROM_WHERE either | _FROM | either)? (_ORDER_BY ordering ("," ordering)*)? limit?
ordering: sum DIRECTION?
limit: _LIMIT NUMBER

?either: both (OR both)*
?both: negation (AND negation)*
?negation: comparison | NOT negation
?comparison: sum | sum COMPARE sum -> binary | sum MEMBER sum -> membership
?sum: product | sum (PLUS | MINUS) product -> binary
?product: signed | product TIMES signed -> binary
?signed: access | MINUS signed
?access: atom (FIELD | index)*
index: LSQB either "]"
?atom: NUMBER -> number
    | STRING -> string
    | DOLLAR -> subject
    | NAME -> name
    | NAME "(" _items? ")" -> call
    | LPAR _items ")" -> enclosed
    | LSQB _items? "]" -> enclosed
    | LBRACE (_pair ("," _pair)*)? "}" -> enclosed
    | PARAMETER either "}" -> enclosed
_items: either ("," either)*
_pair: key ":" either
key: STRING | NAME

_FROM_WHERE.3: /from\s*\$\s*where\b/i
_FROM.2: /from\s*\$/i
_ORDER_BY.2: /order\s+by\b/i
_LIMIT.2: /limit\b(?=\s*\d)/i
NOT.2: /not(?![\w-]|\s*(?:[=!<>.,)}\]*\/%+]|$))/i
DIRECTION: /(?:asc|desc)\b/i
OR: /or\b/i
AND: /and\b/i
MEMBER: /(?:not\s+)?(?:in|contains)\b/i
COMPARE: /[=!<>]=|<(?!>)|>/
PLUS: "+"
MINUS: "-"
TIMES: /[*\/%]/
DOLLAR: "$"
PARAMETER: "${"
LPAR: "("
LSQB: "["
LBRACE: "{"
NUMBER: /(?:[0-9]+(?:\.[0-9]+)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?/
STRING: /<quoted>/
NAME: /`[^`]+`|(?!\d)<word>(?:(?:-<word>){1,9}(?=\.(?:data|_meta)\b)|<hyphenated>)/
FIELD: /\.(?:`[^`]+`|<word><hyphenated>)/
%ignore /\s+/
"""
_FRAGMENTS = {
    "<quoted>": QUOTED,
    "<hyphenated>": r"(?:-(?!\d)<word>(?!\())*",
    # \w leaves out combining marks, which Hindi, Thai and decomposed accents need.
    "<word>": r"[\w\u0300-\u0eff]++",
}

_WORDS = {"true": True, "false": False, "null": None}
_CLOSERS = {"(": ")", "[": "]", "{": "}", "${": "}"}
_MAX_LIMIT = 2**63 - 1
_MAX_DIGITS = 4000

# What people write out of habit from other languages, matched where parsing stopped.
_SLIPS = {
    r"&": "Write AND instead of &&.",
    r"\|": "Write OR instead of ||, or default(a, b) for a fallback.",
    r"\?\?|:-": "For a fallback, write default(a, b).",
    r"\?": "To choose between values, write if(condition, a, b).",
    r"<>": "Write != instead of <>.",
    r"[=!<>]=|[<>]": "A comparison takes one value on each side. Join two with AND.",
    r"=": "Compare with ==, !=, <, <=, > or >=.",
    r"!": "Write NOT instead of !.",
    r"is\b": "Write == null or != null.",
    r"like\b": 'Write CONTAINS "text", or match(value, "regex") != "".',
    r"between\b": "Write two comparisons, joined by AND.",
    r"limit\b": "LIMIT comes last, and takes a whole number.",
    r"[\u2018\u2019\u201c\u201d]": "Use straight quotes, \" or '.",
    r"""["'](?!.*["'])""": "This quote is never closed.",
    r"\(": "Functions are written name(value), not value.name().",
    r"\w": 'Quote text, and write a name that has spaces in brackets: ["Ticket ID"].',
}


class _Refusal(Exception):
    """Raised while building the tree, where the source is not at hand."""

    def __init__(self, message: str, token: "Token") -> None:
        super().__init__(message, _at(token))


def _at(token: "Token") -> int:
    return token.start_pos or 0


def _apply(name: str, operands: list[Any], token: "Token") -> Apply:
    depth = 1 + max((node.depth for node in operands if isinstance(node, Apply)), default=0)
    if depth > MAX_DEPTH:
        raise _Refusal(f"The expression nests more than {MAX_DEPTH} deep. Simplify it.", token)
    return Apply(name, tuple(operands), _at(token), depth)


def _hyphenated(word: str, token: "Token") -> list[tuple[str, int]]:
    return [(word, _at(token))] if "-" in word and not word.startswith("`") else []


class _Builder:
    """One method per rule. The parser calls them as it reduces, so parsing never recurses."""

    def start(self, parts: list[Any]) -> Select:
        return Select(
            where=next((part for part in parts if isinstance(part, Node)), None),
            order=tuple(part for part in parts if isinstance(part, Ordering)),
            limit=next((part for part in parts if isinstance(part, int)), None),
        )

    def ordering(self, parts: list[Any]) -> Ordering:
        return Ordering(parts[0], descending=len(parts) > 1 and parts[1].lower() == "desc")

    def limit(self, parts: list[Any]) -> int:
        count = self.number(parts).value
        if not isinstance(count, int) or count > _MAX_LIMIT:
            raise _Refusal("LIMIT takes a whole number of at most 18 digits.", parts[0])
        return count

    def either(self, parts: list[Any]) -> Node:
        return _apply("|", parts[::2], parts[1])

    def both(self, parts: list[Any]) -> Node:
        return _apply("&", parts[::2], parts[1])

    def negation(self, parts: list[Any]) -> Node:
        return _apply("!", parts[1:], parts[0])

    def binary(self, parts: list[Any]) -> Node:
        return _apply(str(parts[1]), parts[::2], parts[1])

    def membership(self, parts: list[Any]) -> Node:
        words = parts[1].lower().split()
        test = _apply("@" if words[-1] == "in" else "@>", parts[::2], parts[1])
        return _apply("!", [test], parts[1]) if words[0] == "not" else test

    def signed(self, parts: list[Any]) -> Node:
        match parts[1]:
            case Constant(int() | float() as number) if not isinstance(number, bool):
                return Constant(-number)
        return _apply("-x", parts[1:], parts[0])

    def index(self, parts: list[Any]) -> list[Any]:
        return parts

    def access(self, parts: list[Any]) -> Node:
        """Leading fixed steps extend a path; the rest index whatever came before."""
        target: Node = parts[0]
        steps: list[Step] = []
        hyphenated: list[tuple[str, int]] = []
        computed: list[tuple[Token, Node]] = []
        for part in parts[1:]:
            if isinstance(part, str):
                token: Any = part
                key: Node = Constant(part[1:].strip("`"))
                hyphenated += _hyphenated(part[1:], token)
            else:
                token, key = part
                if isinstance(key, Quoted) and "${" not in key.raw:
                    key = Constant(unescape(key.raw))
            fixed = isinstance(target, Path) and not computed
            if fixed and isinstance(key, Constant) and type(key.value) in (str, int):
                steps.append(key.value)
            else:
                computed.append((token, key))
        if isinstance(target, Path):
            target = replace(target, steps=(*steps,), hyphenated=(*target.hyphenated, *hyphenated))
        for token, key in computed:
            target = _apply(".", [target, key], token)
        return target

    def number(self, parts: list[Any]) -> Constant:
        (token,) = parts
        if token.isdigit() and len(token) <= _MAX_DIGITS:
            return Constant(int(token))
        if not math.isfinite(number := float(token)):
            raise _Refusal("This number is too large.", token)
        return Constant(number)

    def string(self, parts: list[Any]) -> Node:
        return Quoted(parts[0][1:-1], _at(parts[0]))

    def subject(self, parts: list[Any]) -> Node:
        return Path(None, (), _at(parts[0]))

    def name(self, parts: list[Any]) -> Node:
        (token,) = parts
        if token.lower() in _WORDS:
            return Constant(_WORDS[token.lower()])
        return Path(token.strip("`"), (), _at(token), (*_hyphenated(str(token), token),))

    def key(self, parts: list[Any]) -> Node:
        return self.string(parts) if parts[0].type == "STRING" else Constant(parts[0].strip("`"))

    def call(self, parts: list[Any]) -> Node:
        if not parts[0].isidentifier():
            raise _Refusal("This is not a function's name.", parts[0])
        return _apply(parts[0].lower(), parts[1:], parts[0])

    def enclosed(self, parts: list[Any]) -> Node:
        opener = str(parts[0])
        return _apply(opener + _CLOSERS[opener], parts[1:], parts[0])


@cache
def _parser() -> "Lark":
    from lark import Lark

    grammar = _GRAMMAR
    for name, fragment in _FRAGMENTS.items():
        grammar = grammar.replace(name, fragment)
    return Lark(grammar, parser="lalr", transformer=_Builder())


@lru_cache(maxsize=4096)
def parse(source: str) -> Select:
    """Parse a query. A condition or a `${…}` is a query with nothing but its `where`."""
    from lark import UnexpectedInput, UnexpectedToken

    check_size(source)
    try:
        select: Any = _parser().parse(source)
    except _Refusal as refusal:
        message, at = refusal.args
        raise invalid_at(source, at, message) from None
    except UnexpectedInput as error:
        ended = isinstance(error, UnexpectedToken) and error.token.type == "$END"
        at = len(source.rstrip()) if ended else error.pos_in_stream or 0
        raise invalid_at(source, at, _explain(source, at)) from None
    assert isinstance(select, Select)
    return select


def _explain(source: str, at: int) -> str:
    found = re.match(r"\w{1,30}|[=!<>&|?]{1,3}|\S", source[at:])
    if not found:
        return "The expression ends too soon: a value or a closing bracket is missing."
    advice = next((say for slip, say in _SLIPS.items() if re.match(slip, source[at:], re.I)), "")
    if re.match(r"\s*(select\s|where\s|from\s+\w)", source, re.I):
        advice = "A query reads: FROM $ WHERE condition ORDER BY $.field LIMIT n."
    escape = ESCAPE_ADVICE if source.startswith("${") and "." not in source[:at] else ""
    return " ".join(filter(None, [f"Unexpected {found.group()!r}.", advice, escape]))
