"""A free path: its stored form, and answering with it."""

import json
import zlib
from collections.abc import Sequence
from copy import deepcopy
from hashlib import sha256

import msgspec
from msgspec import Struct

from workbench.errors import Invalid
from workbench.language import identity
from workbench.learning.familiar import Familiar
from workbench.learning.fitting import Form
from workbench.learning.inputs import key_of
from workbench.learning.layout import Layout
from workbench.learning.results import Data
from workbench.learning.values import Path, digest, folded

_BATCH = 512


class Stored(Struct):
    form: Form
    threshold: float
    layout: Layout
    familiar: Familiar
    keyed_by: list[Path]
    only: frozenset[str] | None = None
    """The keys that it may answer, if its bound is over repeats of known inputs."""
    doubted: frozenset[str] = frozenset()
    """Keys that came up again and again, with answers that it would not have given."""
    corrections: dict[str, Data | None] = {}

    def pack(self) -> Data:
        body = json.loads(json.dumps(msgspec.to_builtins(self, order="deterministic")))
        return {**body, "checksum": _checksum(body)}


class FreePath:
    def __init__(self, path: Data) -> None:
        try:
            body = dict(path)
            if body.pop("checksum", None) != _checksum(body):
                raise ValueError("its checksum does not match")
            self._stored = msgspec.convert(body, Stored)
            self._decide = self._stored.form.prepare()
        except (ValueError, TypeError, msgspec.ValidationError, zlib.error) as error:
            raise Invalid(
                f"The learned path is damaged: {error}. Roll the lane back, and crystallize again."
            ) from error

    def answer(self, inputs: Sequence[Data]) -> list[Data | None]:
        """None where it is not sure."""
        answers = [
            answer if certainty >= self._stored.threshold else None
            for answer, certainty in self.guess(inputs)
        ]
        for index, given in enumerate(inputs):
            if (key := self._correction(given)) is not None:
                answers[index] = deepcopy(self._stored.corrections[key])
        return answers

    def guess(self, inputs: Sequence[Data]) -> list[tuple[Data | None, float]]:
        """The form's answers with their certainty, sure or not. No bound covers these."""
        guesses: list[tuple[Data | None, float]] = [(None, 0.0)] * len(inputs)
        admitted = [index for index, given in enumerate(inputs) if self._admits(given)]
        for at in range(0, len(admitted), _BATCH):
            batch = admitted[at : at + _BATCH]
            verdicts = self._decide([inputs[index] for index in batch])
            for index, (outcome, certainty) in zip(batch, verdicts, strict=True):
                if outcome >= 0:
                    answer = self._stored.layout.answer(inputs[index], outcome, certainty)
                    guesses[index] = answer, certainty
        return guesses

    def agrees(self, mine: Data, theirs: Data) -> bool:
        """The comparison that the bound is about, less the route. Scores are not compared."""
        return self._stored.layout.agrees(mine, theirs)

    def corrected(self, given: Data) -> bool:
        """Whether a person has answered this input, so that the LLM is no judge of it."""
        return self._correction(given) is not None

    def _correction(self, given: Data) -> str | None:
        if not (known := self._stored.corrections):
            return None
        return next((key for key in correction_keys(given) if key in known), None)

    def _admits(self, given: Data) -> bool:
        stored = self._stored
        if stored.only is not None or stored.doubted:
            key = key_of(given, stored.keyed_by)
            if key in stored.doubted or (stored.only is not None and key not in stored.only):
                return False
        return stored.familiar.admits(given)


def correction_keys(given: Data) -> tuple[str, str]:
    """For the very same input, and for one that differs in case or spacing."""
    return digest(given), "~" + digest(folded(given))


def _checksum(body: Data) -> str:
    # By value, because a database may reorder keys and write 1.0 as 1.
    return sha256(identity(body)).hexdigest()
