"""One expression language for queries, conditions and `${…}` templates."""

from workbench.language.keys import identity
from workbench.language.query import Condition, Equality, Query, compile_condition, compile_query
from workbench.language.template import Placeholder, Template, Text, compile_template, compile_text
from workbench.language.values import NOW, EvaluationError, Scope, TokenList, as_text, equal

__all__ = [
    "NOW",
    "Condition",
    "Equality",
    "EvaluationError",
    "Placeholder",
    "Query",
    "Scope",
    "Template",
    "Text",
    "TokenList",
    "as_text",
    "compile_condition",
    "compile_query",
    "compile_template",
    "compile_text",
    "equal",
    "identity",
]
