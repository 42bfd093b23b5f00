"""A preview: a DataFrame of answers that also shows the projected cost and time."""

from typing import Any

import pandas as pd

from workbench.api.reports import describe_preview, paragraph


class Preview(pd.DataFrame):
    """Slices of it are plain DataFrames. The projection is in `attrs`, and in these properties."""

    @property
    def projected_cost_usd(self) -> Any:
        """For all the inputs that wait. None when the LLM's price is unknown."""
        return self.attrs["projected_cost_usd"]

    @property
    def projected_seconds(self) -> Any:
        return self.attrs["projected_seconds"]

    def _summary(self) -> str:
        return describe_preview(dict(self.attrs), len(self))  # type: ignore[arg-type]

    def __repr__(self) -> str:
        return self._summary() + (f"\n{pd.DataFrame(self)!r}" if len(self) else "")

    def _repr_html_(self) -> str:
        return paragraph(self._summary()) + (pd.DataFrame(self)._repr_html_() or "")  # type: ignore[operator]
