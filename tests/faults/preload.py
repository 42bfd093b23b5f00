"""Imported once by the fork server, which opens no model, so that each child starts at once."""

import importlib

from workbench.language import compile_query

for module in (
    *("pytest", "workbench.api", "workbench.kinds.llm", "workbench.kinds.http.call"),
    *("workbench.kinds.http.oauth", "workbench.store.postgres", "tests.faults.pipeline"),
):
    importlib.import_module(module)
compile_query("$.n > 0")
