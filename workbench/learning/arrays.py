"""Arrays as plain data."""

import math
import zlib
from typing import Annotated, Any

import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

Array = NDArray[Any]
Size = Annotated[int, Meta(ge=0, le=1_000_000)]


class Matrix(Struct):
    """One byte for each number, and a scale for each column."""

    rows: Size
    scales: list[float]
    deflated: bytes

    @classmethod
    def of(cls, values: Array, steps: int = 127) -> "Matrix":
        scales = np.maximum(np.abs(values).max(axis=0, initial=0), 1e-9) / steps
        rounded = np.rint(values / scales).astype(np.int8)
        return cls(len(values), scales.tolist(), zlib.compress(rounded.tobytes()))

    def array(self) -> Array:
        shape = self.rows, len(self.scales)
        raw = zlib.decompressobj().decompress(self.deflated, math.prod(shape) + 1)
        return np.frombuffer(raw, np.int8).reshape(shape) * np.array(self.scales, np.float32)
