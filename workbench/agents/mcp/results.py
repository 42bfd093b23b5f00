"""What an LLM is shown of a server's tools, and of what they return."""

import json
from collections.abc import Collection
from itertools import islice
from typing import Any

from mcp import types

from workbench.core.values import encode, shorten
from workbench.vault import scrub

MAX_RESULT_LENGTH = 16_000
MAX_DESCRIPTION_LENGTH = 2_000
MAX_CATALOG_LENGTH = 200_000
MAX_REASON_LENGTH = 600
_VALUES_COMPARED = 500


def is_repeatable(tool: types.Tool) -> bool:
    hints = tool.annotations
    return bool(hints and (hints.read_only_hint or hints.idempotent_hint))


def catalog(tools: list[types.Tool], secrets: Collection[str]) -> list[str]:
    """A line of JSON for each, so that a server's text cannot pass for part of the prompt."""
    lines: list[str] = []
    room = MAX_CATALOG_LENGTH
    for tool in tools:
        name, about, schema = scrub([tool.name, tool.description or "", tool.input_schema], secrets)
        if len(about) > MAX_DESCRIPTION_LENGTH:
            about = f"{about[:MAX_DESCRIPTION_LENGTH]}… [cut from {len(about):,} characters]"
        line = encode({"tool": name, "description": about, "inputSchema": schema})
        if len(line) <= room:
            lines.append(line)
            room -= len(line)
    if left_out := len(tools) - len(lines):
        lines.append(f"{left_out:,} more did not fit here. The lane's allowTools can choose some.")
    return lines


def text_of(result: types.CallToolResult) -> str:
    """A server is meant to repeat structured content as text, but not every one does."""
    parts = list(map(_as_text, result.content))
    structured = result.structured_content
    if structured is not None and not _repeats(structured, "\n".join(parts)):
        parts.append(encode(structured))
    return "\n".join(parts)


def _repeats(structured: Any, text: str) -> bool:
    """Whether the text holds its values, as far as the first few hundred show."""
    pending = [structured]
    for value in islice(pending, _VALUES_COMPARED):
        if isinstance(value, dict | list):
            pending += value.values() if isinstance(value, dict) else value
        elif isinstance(value, str):
            if value not in text and encode(value) not in text and json.dumps(value) not in text:
                return False
        elif value is not None and encode(value) not in text:
            return False
    return bool(text) and (len(pending) <= _VALUES_COMPARED or len(text) > len(pending))


def _as_text(block: types.ContentBlock) -> str:
    if isinstance(block, types.TextContent):
        return block.text
    if isinstance(block, types.ResourceLink):
        return f"[link to {block.uri}: {block.description or block.name}]"
    if not isinstance(block, types.EmbeddedResource):
        return _left_out(block.type, block.mime_type, block.data)
    resource = block.resource
    if isinstance(resource, types.TextResourceContents):
        return f"[resource {resource.uri}]\n{resource.text}"
    return _left_out(f"resource {resource.uri}", resource.mime_type, resource.blob)


def _left_out(what: str, media_type: str | None, base64: str) -> str:
    size = len(base64.rstrip("=")) * 3 // 4
    return f"[{what}, {media_type or 'binary'}, {size:,} bytes, not shown]"


def one_line(reason: str) -> str:
    """A server can word its own failure, which then stands in the prompt."""
    return shorten(" ".join(reason.split()), MAX_REASON_LENGTH)


def bounded(text: str, secrets: Collection[str]) -> dict[str, Any]:
    # Scrubbed first: half of a secret that lies across the cut would not be recognized.
    clean = scrub(text, secrets)
    if len(clean) <= MAX_RESULT_LENGTH:
        return {"content": clean}
    return {"truncated": True, "originalLength": len(text), "content": clean[:MAX_RESULT_LENGTH]}
