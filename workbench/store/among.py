"""`column IN list`, with the list as one JSON parameter, so that the SQL text never varies."""

from typing import Any

from sqlalchemy import Boolean, ColumnElement, bindparam
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler


class Among(ColumnElement[bool]):
    """`within` holds for the same row too. With `column`, it must name the start of an index."""

    type = Boolean()
    inherit_cache = False
    _is_implicitly_boolean = True

    def __init__(self, column: Any, name: str, within: ColumnElement[bool] | None = None) -> None:
        self.column, self.within = column, within
        self.values: ColumnElement[str] = bindparam(name)


def _parts(among: Among, compiler: SQLCompiler, options: Any) -> list[str]:
    parts = (among.column, among.values, among.within)
    return ["" if part is None else compiler.process(part, **options) for part in parts]


@compiles(Among, "sqlite")
def _on_sqlite(among: Among, compiler: SQLCompiler, **options: Any) -> str:
    column, values, within = _parts(among, compiler, options)
    return f"{within and within + ' AND '}{column} IN (SELECT value FROM json_each({values}))"


@compiles(Among, "postgresql")
def _on_postgres(among: Among, compiler: SQLCompiler, **options: Any) -> str:
    column, values, within = _parts(among, compiler, options)
    kind = "bigint" if among.column.type.python_type is int else "text"
    listed = f"SELECT json_array_elements_text({values}::json)::{kind}"
    if not within:
        return f"{column} = ANY(ARRAY({listed}))"
    # One look-up for each value. Left to itself, the planner reads all of `within` and filters.
    table = among.column.table.name
    found = f"SELECT ctid FROM {table} WHERE {within} AND {column} = wanted.one OFFSET 0"
    return (
        f"{table}.ctid = ANY(ARRAY(SELECT found.ctid FROM ({listed}) AS wanted (one), "
        f"LATERAL ({found}) AS found))"
    )
