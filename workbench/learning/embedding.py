"""Sentence embeddings from an ONNX model, for those who install the extra."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from hashlib import file_digest
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from workbench.errors import Invalid, NotFound, Refused
from workbench.learning.arrays import Array

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"

_LIBRARIES = ("onnxruntime", "tokenizers", "huggingface_hub")
_MOST_TOKENS = 128
_TOKENS_IN_A_BATCH = 1024


def model_for(embeddings: bool | str | None) -> str | None:
    if isinstance(embeddings, str):
        folder = Path(embeddings).expanduser()
        return str(folder.resolve()) if folder.is_dir() else embeddings
    return DEFAULT_MODEL if embeddings or (embeddings is None and _installed()) else None


def _installed() -> bool:
    return all(map(find_spec, _LIBRARIES))


class Encoder:
    def __init__(self, model: str) -> None:
        import onnxruntime
        from tokenizers import Tokenizer, Truncation

        try:
            weights, vocabulary = _files(model)
            tokenizer = Tokenizer.from_file(vocabulary)
            tokenizer.padding, tokenizer.truncation = None, Truncation(_MOST_TOKENS)
            self._tokenizer = tokenizer.compile()
            options = onnxruntime.SessionOptions()
            # Threads that spin between batches would take the cores from the lanes.
            options.add_session_config_entry("session.intra_op.allow_spinning", "0")
            self._session = onnxruntime.InferenceSession(weights, options, ["CPUExecutionProvider"])
        except Exception as error:  # The three libraries' errors have no other common base.
            raise NotFound(
                f"The embedding model {model!r} could not be loaded: {error}\nName a Hugging Face "
                "model or a folder with tokenizer.json and onnx/model.onnx, or learn with "
                "embeddings=False.",
                model=model,
            ) from error
        self.model = model
        with weights.open("rb") as file:
            self.fingerprint = file_digest(file, "sha256").hexdigest()

    def encode(self, texts: Sequence[str]) -> Array:
        """Texts of one length run together: without padding, none depends on its batch."""
        clean = [text.encode(errors="replace").decode() for text in texts]
        tokens = [self._tokenizer.encode(text).ids for text in clean]
        by_length = defaultdict(list)
        for index, ids in enumerate(tokens):
            by_length[len(ids)].append(index)
        vectors: dict[int, Array] = {}
        for length, indices in by_length.items():
            step = _TOKENS_IN_A_BATCH // max(length, 1)
            for batch in (indices[at : at + step] for at in range(0, len(indices), step)):
                states = self._run(np.array([tokens[index] for index in batch], np.int64))
                vectors.update(zip(batch, states, strict=True))
        return unit(np.array([vectors[index] for index in range(len(texts))]))

    def _run(self, ids: Array) -> Array:
        given = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        wanted = {port.name: given[port.name] for port in self._session.get_inputs()}
        states: Array = self._session.run(None, wanted)[0]
        return states.mean(axis=1) if states.ndim == 3 else states


@lru_cache(2)
def _loaded(model: str) -> Encoder:
    return Encoder(model)


def encoder(model: str, fingerprint: str | None = None) -> Encoder:
    if not _installed():
        raise Refused(
            "This needs sentence embeddings, which are not installed here. Run "
            "pip install '.[embeddings]' in your clone, or learn with embeddings=False.",
            extra="embeddings",
        )
    found = _loaded(model)
    if fingerprint not in (None, found.fingerprint):
        raise Invalid(
            f"The embedding model {model!r} is not the one that this free path was learned with. "
            "Put that one back, or crystallize the lane again."
        )
    return found


def unit(vectors: Array) -> Array:
    scaled: Array = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)
    return scaled


def _files(model: str) -> tuple[Path, Path]:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    folder = Path(model)
    if folder.is_absolute():
        inner = folder / "onnx" if (folder / "onnx").is_dir() else folder
        return inner / "model.onnx", folder / "tokenizer.json"

    def fetch(name: str) -> Path:
        # The cache comes first: a free path has to start without a network, and on the same model.
        cached = try_to_load_from_cache(model, name)
        return Path(cached if isinstance(cached, str) else hf_hub_download(model, name))

    return fetch("onnx/model.onnx"), fetch("tokenizer.json")
