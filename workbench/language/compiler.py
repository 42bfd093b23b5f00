"""A resolved tree as closures.

Every closure takes `(subject, scope=None)`. Where there is no value under test, the scope is passed
as the subject, so that callers of either shape reach the closure with no wrapper between.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from workbench.language.functions import FUNCTIONS, timestamp
from workbench.language.operators import OPERATORS, ORDERINGS, need_truth
from workbench.language.paths import MISSING, OnMissing, as_null, child, follow, skip
from workbench.language.tree import Apply, Constant, Field, Node, Reference, Step
from workbench.language.values import NOW, NUMBERS, EvaluationError, TokenList, as_text

Closure = Callable[..., Any]

_TESTS = frozenset({"&", "|", "!", "==", "!=", "@", "@>", "@()", *ORDERINGS})
_SMALL = 2**62


@dataclass(frozen=True, slots=True)
class Compiler:
    scope_is_subject: bool = False
    on_missing: OnMissing = as_null
    source: str | None = None
    """What to name in errors. Without it, an operation that fails gives null instead."""

    def compile(self, node: Node) -> Closure:
        match node:
            case Constant(value):
                return lambda subject, scope=None: value
            case Field(steps):
                return _field(steps)
            case Reference(root, ()):
                return _unmarked(self._reference((root,)))
            case Reference(root, steps):
                return self._reference((root, *steps))
        assert isinstance(node, Apply)
        return self._special_form(node) or self._shortcut(node) or self._call(node)

    def test(self, node: Node) -> Closure:
        """A closure that gives a boolean."""
        evaluate = self.compile(node)
        if isinstance(node, Apply) and node.name in _TESTS:
            return evaluate
        if self.source is not None:
            return self._guarded(need_truth, [evaluate])
        return lambda subject, scope=None: evaluate(subject, scope) is True

    def _lenient(self) -> "Compiler":
        return Compiler(self.scope_is_subject)

    def _reference(self, path: tuple[Step, ...]) -> Closure:
        read = _path(path, self.on_missing)
        return read if self.scope_is_subject else lambda subject, scope: read(scope)

    def _special_form(self, node: Apply) -> Closure | None:
        """The forms that do more than apply a function to the values of their operands."""
        match node.name, node.operands:
            case "&" | "|", terms:
                return _junction([self.test(term) for term in terms], decisive=node.name == "|")
            case "!", (term,):
                holds = self.test(term)
                return lambda subject, scope=None: not holds(subject, scope)
            case "now", ():
                now = self._reference((NOW,))
                return self._guarded(lambda at: None if at is None else timestamp(at), [now])
            case "if", (condition, first, second):
                test = self._lenient().test(condition)
                then, otherwise = self.compile(first), self.compile(second)
                return lambda subject, scope=None: (
                    then(subject, scope) if test(subject, scope) else otherwise(subject, scope)
                )
            case "default", (*choices, last):
                return _default([self._choice(choice) for choice in choices], self.compile(last))
            case ".", (target, key):
                operands = [self._binding(target), self.compile(key)]
                return self._guarded(partial(_index, self.on_missing), operands)
        return None

    def _choice(self, node: Node) -> Closure:
        quiet = self.source is None or isinstance(node, Reference)
        return replace(self, on_missing=as_null if quiet else skip).compile(node)

    def _binding(self, node: Node) -> Closure:
        """Like `compile`, but a list of tokens stays recognisable as one."""
        if isinstance(node, Reference) and not node.steps:
            return self._reference((node.root,))
        return self.compile(node)

    def _shortcut(self, node: Apply) -> Closure | None:
        """Quicker closures for an operator with a literal on its right."""
        match node.name, node.operands:
            case "==" | "!=", (Constant() as literal, other) if not isinstance(other, Constant):
                return self._shortcut(replace(node, operands=(other, literal)))
            case "==" | "!=", (left, Constant(value)):
                # Asking whether something is null is how a template asks whether it is there.
                asks_presence = value is None and isinstance(left, Reference)
                read = (self._lenient() if asks_presence else self).compile(left)
                return _equals(read, value, wanted=node.name == "==")
            case name, (left, Constant(value)) if name in ORDERINGS and type(value) in NUMBERS:
                read, compare = self.compile(left), ORDERINGS[name]
                return lambda subject, scope=None: (
                    type(found := read(subject, scope)) in NUMBERS and compare(found, value)
                )
            case "@", (left, Apply("[]", items)) if texts := _only_texts(items):
                read = self.compile(left)
                return lambda subject, scope=None: (
                    isinstance(found := read(subject, scope), str) and found in texts
                )
            case "+" | "-", (Reference() | Field() as left, Constant(value)) if type(value) is int:
                if abs(value) < _SMALL:
                    step = value if node.name == "+" else -value
                    return _increment(self.compile(left), step, self._call(node))
        return None

    def _call(self, node: Apply) -> Closure:
        function = FUNCTIONS.get(node.name)
        if function is None:
            run = _BUILDERS.get(node.name) or OPERATORS[node.name]
            return self._guarded(run, [self.compile(operand) for operand in node.operands])
        assert function.run is not None
        if not function.plucks:
            return self._guarded(function.run, [self.compile(operand) for operand in node.operands])
        items, *others = node.operands
        operands = [self._binding(items), *map(self.compile, others)]
        return self._guarded(partial(function.run, self.on_missing), operands)

    def _guarded(self, run: Callable[..., Any], operands: list[Closure]) -> Closure:
        source = self.source

        def failed(error: EvaluationError) -> None:
            # A time-out says nothing about the data, so it must not pass for "no match".
            if source is None and error.code != "regex_timeout":
                return
            if source is None or "expression" in error.facts:
                raise error
            message = f"Cannot evaluate {source[:200]}: {error}"
            raise EvaluationError(message, **error.facts, expression=source) from None

        if len(operands) == 2:
            first, second = operands

            def call_with_two(subject: Any, scope: Any = None) -> Any:
                left, right = first(subject, scope), second(subject, scope)
                try:
                    return run(left, right)
                except EvaluationError as error:
                    return failed(error)

            return call_with_two

        def call(subject: Any, scope: Any = None) -> Any:
            values = [operand(subject, scope) for operand in operands]
            try:
                return run(*values)
            except EvaluationError as error:
                return failed(error)

        return call


def _object(*parts: Any) -> dict[str, Any]:
    return dict(zip(map(as_text, parts[::2]), parts[1::2], strict=True))


def _text(*parts: Any) -> str | None:
    return None if None in parts else "".join(map(as_text, parts))


_BUILDERS: dict[str, Callable[..., Any]] = {"{}": _object, '""': _text}


def _only_texts(items: tuple[Node, ...]) -> frozenset[str] | None:
    values = [item.value if isinstance(item, Constant) else None for item in items]
    texts = [value for value in values if isinstance(value, str)]
    return frozenset(texts) if len(texts) == len(values) else None


def _field(steps: tuple[Step, ...]) -> Closure:
    match steps:
        case (str(name),) if not name.isdigit():
            return lambda subject, scope=None: (
                subject.get(name) if isinstance(subject, dict) else None
            )
    return _path(steps, as_null)


def _path(steps: tuple[Step, ...], on_missing: OnMissing) -> Closure:
    def read(start: Any, scope: Any = None) -> Any:
        value = follow(start, steps)
        return on_missing(start, steps) if value is MISSING else value

    # Of all JSON values, only an object can be subscripted by a name. A number would index text.
    if not all(isinstance(step, str) and not step.isdigit() for step in steps):
        return read

    def read_names(start: Any, scope: Any = None) -> Any:
        value = start
        try:
            for step in steps:
                value = value[step]
        except (KeyError, TypeError):
            return read(start)
        return value

    if len(steps) != 3:
        return read_names
    alias, part, name = steps

    def read_token_field(start: Any, scope: Any = None) -> Any:
        try:
            return start[alias][part][name]
        except (KeyError, TypeError):
            return read(start)

    return read_token_field


def _unmarked(read: Closure) -> Closure:
    """A binding that became data must not pass for a binding in the next lane."""
    return lambda subject, scope=None: (
        list(value) if type(value := read(subject, scope)) is TokenList else value
    )


def _index(on_missing: OnMissing, target: Any, key: Any) -> Any:
    value = child(target, key)
    if value is not MISSING:
        return value
    # The key is data, perhaps a secret, so the explanation leaves it out.
    try:
        return on_missing({}, ["key"])
    except EvaluationError:
        raise EvaluationError(
            "There is no such field or item. If it may be absent, wrap it in default().",
            code="missing_path",
        ) from None


def _junction(tests: list[Closure], *, decisive: bool) -> Closure:
    """OR when one true term decides the answer, AND when one false term does."""

    def holds(subject: Any, scope: Any = None) -> bool:
        for test in tests:
            if test(subject, scope) == decisive:
                return decisive
        return not decisive

    return holds


def _default(choices: list[Closure], last: Closure) -> Closure:
    def first_present(subject: Any, scope: Any = None) -> Any:
        for choice in choices:
            try:
                value = choice(subject, scope)
            except EvaluationError as error:
                if error.code != "missing_path":
                    raise
            else:
                if value is not None and value != "":
                    return value
        return last(subject, scope)

    return first_present


def _equals(read: Closure, literal: Any, *, wanted: bool) -> Closure:
    if literal is None or isinstance(literal, bool):
        return lambda subject, scope=None: (read(subject, scope) is literal) is wanted
    if literal in (0, 1):
        return lambda subject, scope=None: (
            ((value := read(subject, scope)) == literal and type(value) is not bool) is wanted
        )
    return lambda subject, scope=None: (read(subject, scope) == literal) is wanted


def _increment(read: Closure, step: int, general: Closure) -> Closure:
    def add(subject: Any, scope: Any = None) -> Any:
        value = read(subject, scope)
        return value + step if type(value) is int else general(subject, scope)

    return add
