"""Personas, and talking to them."""

import os
import time
from html import escape
from typing import TYPE_CHECKING, Any

from workbench.agents.asking import MAIN
from workbench.api import frames
from workbench.api.feedback import warn
from workbench.api.handle import Handle
from workbench.api.lane import Lane
from workbench.api.memory import Memory
from workbench.api.net import Net
from workbench.api.place import Place
from workbench.connection.protocol import Connection
from workbench.core.values import encode
from workbench.engine.lanes import THIS_PROCESS
from workbench.errors import Invalid, Refused, Timeout, WorkbenchError
from workbench.nets.memory import SHARED

if TYPE_CHECKING:
    from pandas import DataFrame

WAIT_SLICE_SECONDS = 1.0

_COLUMNS = ("persona", "description", "role", "running", "inbox", "context", "outbox", "journal")


class Answer(str):
    """What a persona said, as text. `data` is the same as JSON, where it gave some.

    If it needs a person's answer first, `question` is set, and the text says so.
    """

    persona: str
    id: int
    data: Any
    question: dict[str, Any] | None
    fire: int | None

    @classmethod
    def of(cls, state: dict[str, Any]) -> "Answer":
        question, data = state.get("question"), state.get("answer")
        if question:
            options = ", ".join(map(repr, question["options"] or ()))
            text = f"{question['lane']} asks: {question['question']}\n\n"
            text += f"Answer with reply(){f': one of {options}' if options else ''}."
        else:
            text = data if isinstance(data, str) else encode(data)
        answer = cls(text)
        answer.persona, answer.id, answer.fire = state["persona"], state["ask"], state.get("fire")
        answer.data, answer.question = data, question
        return answer

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text("".join(c if c.isprintable() or c in "\n\t" else repr(c)[1:-1] for c in self))

    def _repr_html_(self) -> str:
        from markdown_it import MarkdownIt
        from msgspec.json import format as indented

        if self.question or isinstance(self.data, str):
            # An LLM wrote it, and an image's address could carry off whatever the LLM has read.
            body = MarkdownIt("js-default", {"breaks": True}).disable("image").render(self)
        else:
            body = f"<pre>{escape(indented(str(self)))}</pre>"
        colour = "#d98e04" if self.question else "#1f8a70"
        style = f"border-left:3px solid {colour};padding:2px 14px;max-width:860px"
        name = f'<div style="color:{colour};font-weight:600">{escape(self.persona)}</div>'
        return f'<div class="tex2jax_ignore mathjax_ignore" style="{style}">{name}{body}</div>'


class Persona(Memory):
    """An agent with an inbox, a memory and a journal. It is displayed as its net."""

    def __init__(self, connection: Connection, about: dict[str, Any]) -> None:
        self.id: str = about["persona"]
        super().__init__(connection, about["context"] or f"{self.id}-context")
        self.lane, self.net = Lane(connection, self.id), Net(connection, self.id)
        self.charter, self.inbox, self.context, self.outbox, self.journal = (
            Place(connection, about[part] or f"{self.id}-{part}")
            for part in ("charter", "inbox", "context", "outbox", "journal")
        )
        self._last_asking: Answer | None = None

    def ask(
        self, message: str, *, conversation: str | None = MAIN, timeout: float | None = None
    ) -> Answer:
        """Send a message, and wait for the answer to it.

        The persona is shown your earlier exchanges in this `conversation`; with None, none.
        """
        asked = {"message": message, "conversation": conversation, "seconds": 0}
        return self.wait(self._call("persona.ask", persona=self.id, **asked)["ask"], timeout)

    def wait(self, id: int, timeout: float | None = None) -> Answer:
        """Go on waiting for the answer to one of your messages, or read it again."""
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        again = f"wait({id}) gives its answer."
        while True:
            seconds = max(min(deadline - time.monotonic(), WAIT_SLICE_SECONDS), 0)
            try:
                state = self._call("persona.wait", persona=self.id, ask=int(id), seconds=seconds)
            except KeyboardInterrupt:
                warn(f"{self.id!r} goes on working, and {again}")
                raise
            if state["status"] != "working":
                break
            if time.monotonic() >= deadline:
                message = f"{self.id!r} is still working after {timeout:g} s, and {again}"
                raise Timeout(message, ask=id)
        if state["status"] == "failed":
            facts = {"ask": id, "cause": state["cause"], "fire": state.get("fire")}
            raise WorkbenchError(f"{self.id!r} could not answer. {state['error']}", **facts)
        if state["status"] == "blocked" or state.get("question", True) is None:
            why = state.get("why", "It waits for a person to answer its question.")
            raise Refused(f"{self.id!r} cannot go on. {why} After that, {again}", ask=id)
        answer = Answer.of(state)
        self._last_asking = answer if answer.question else self._last_asking
        return answer

    def reply(
        self, answer: Any, *, to: Answer | None = None, timeout: float | None = None
    ) -> Answer:
        """Answer the question that the persona asked last, or that of `to`, and wait again."""
        asking = self._last_asking if to is None else to
        if asking is None or asking.question is None:
            raise Invalid(f"{self.id!r} has asked nothing here. Use ask(), or see m.questions().")
        self._call("question.answer", question=asking.question["id"], answer=answer)
        return self.wait(asking.id, timeout)

    def start(self) -> "Persona":
        self.lane.start()
        return self

    def stop(self) -> "Persona":
        """Its memory and its inbox stay."""
        self.lane.stop()
        return self

    def _repr_mimebundle_(self, **options: Any) -> Any:
        return self.net._repr_mimebundle_(**options)

    def __repr__(self) -> str:
        return f"<Persona {self.id!r}>"


def _text_of(charter: str | os.PathLike[str]) -> Any:
    from workbench.files.source import Source

    if isinstance(charter, str):
        name = charter.strip()
        is_markdown = "\n" not in name and name.lower().endswith((".md", ".markdown"))
        # "Keep to README.md" is a charter, and a misspelt file must not become one.
        # Path.is_file would raise on a long sentence.
        if not (is_markdown and (" " not in name.split("/")[0] or os.path.isfile(name))):  # noqa: PTH113
            return charter
        charter = name
    return Source.read(charter).text(None) if isinstance(charter, str | os.PathLike) else charter


def _by_id(given: Any) -> Any:
    if isinstance(given, list | tuple):
        return list(map(_by_id, given))
    return given.id if isinstance(given, Place) else given


class Personas(Handle):
    def persona(
        self, name: str, charter: str | os.PathLike[str] | None = None, **options: Any
    ) -> Persona:
        """Create and start a persona, or change one. With only a name, give the one that exists.

        charter: text, or a Markdown file.
        role: its flags. By default "ruc": it reads places, asks people and delegates.
        may_read: the places that it may read, beside its memory. "*" is all of them.
        description, history, force, and the options of an agent lane, such as tier or schema.

        >>> m.persona("editor", "You edit drafts for clarity.").ask("Shorten this: ...")
        """
        if charter is None:
            if options:
                raise Invalid(f"Give the charter of {name!r} too, to create it or to change it.")
            return Persona(self.connection, self._call("persona.inspect", persona=name))
        own = {
            k: options.pop(k) for k in ("role", "description", "history", "force") if k in options
        }
        made = self._call(
            "persona.create",
            persona=name,
            charter=_text_of(charter),
            options={key: _by_id(value) for key, value in options.items() if value is not None},
            origin=THIS_PROCESS,
            **own,
        )
        for warning in made.get("warnings", ()):
            warn(warning)
        if made["outcome"] == "superseded":
            warn(
                f"The persona {name!r} has been changed since it was like this, and is left as it "
                "is. To go back, pass force=True."
            )
        return Persona(self.connection, made)

    def personas(self) -> "DataFrame":
        """A row for each persona."""
        return frames.table(self._call("persona.list"), _COLUMNS)[list(_COLUMNS)]

    def memory(self, place: str | Place = SHARED) -> Memory:
        """A place, to remember in and recall from. By default, the one that MCP clients use."""
        return Memory(self.connection, _by_id(place))
