"""Refuses, at deploy, a command in which a token's text would be run instead of passed on."""

import re
import shlex
from collections.abc import Collection
from typing import Any

from workbench.errors import Invalid
from workbench.language import compile_text

# What stands for a placeholder, bare or inside quote(), while a command is examined.
_BARE, _QUOTED = "\ue000", "\ue001"
_SHELL = re.compile(r"(ba|da|z|k|a|mk|fi|c|tc)?sh")
_INTERPRETER = re.compile(r"(python|pypy|perl|ruby|php|lua)[\d.]*|node|[gm]?awk|Rscript|pwsh")
_WRAPPERS = frozenset(
    {"env", "sudo", "doas", "nohup", "setsid", "nice", "time", "timeout", "xargs", "exec"}
    | {"command", "source", ".", "if", "then", "else", "elif", "while", "until", "do", "{", "!"}
)
_NOT_A_PROGRAM = re.compile(r"-.*|\w+=.*|[\d.]+[smhd]?", re.DOTALL)
_SHELL_OPTION_WITH_VALUE = re.compile(r"[-+][a-zA-Z]*[oO]")
_INTERPRETER_OPTION_WITH_VALUE = re.compile(r"-[XWvF]")
_SSH_OPTION_WITH_VALUE = re.compile(r"-[a-zA-Z]*[BbcDEeFIiJLlmOopQRSWw]")
_QUOTING = re.compile(
    r"""\\.|\$'(?:\\.|[^'\\])*'?|'[^']*'?|"(?:\\.|[^"\\])*"?|`[^`]*`?"""
    rf"|(?<![^\s;&|(])#[^\n]*|<<<|<<.*|\(\(.*?(?:\)\)|\Z)|\${_QUOTED}"
    r"|\[\[[^]]* -(?:eq|ne|[lg][te]) [^]]*",  # bash evaluates both sides of such a test
    re.DOTALL,
)
_PASS_IT_ON = "Pass the value in 'env', in 'stdin' or as an argument of its own."


def _marked(text: str, roots: Collection[str]) -> str:
    return "".join(
        part if isinstance(part, str) else _QUOTED if part.function == "quote" else _BARE
        for part in compile_text(text, roots).parts
    )


def _has_value(word: str) -> bool:
    return _BARE in word or _QUOTED in word


def check_argv(argv: list[str], stdin: str, roots: Collection[str]) -> None:
    _check_words([_marked(word, roots) for word in argv], _marked(stdin, roots))


def check_command_token(template: Any, roots: Collection[str]) -> None:
    """A map lane that makes command tokens writes their shell text."""
    if isinstance(template, dict) and template.get("command") == "exec":
        arguments = template.get("args")
        if isinstance(arguments, dict) and isinstance(arguments.get("command"), str):
            _check_shell_text(_marked(arguments["command"], roots))


def _check_words(words: list[str], stdin: str = "") -> None:
    at_program = True
    for position, word in enumerate(words):
        if at_program and _NOT_A_PROGRAM.fullmatch(word):
            continue
        if at_program and _has_value(word):
            raise Invalid(f"a token would choose the program. Write its name out. {_PASS_IT_ON}")
        name, rest = word.rpartition("/")[2], words[position + 1 :]
        # Further on, as in `docker exec NAME sh -c`, only an option shows that it is a program.
        is_run = at_program or (bool(rest) and rest[0].startswith("-"))
        if is_run and (_SHELL.fullmatch(name) or name == "su"):
            return _check_shell(rest, stdin)
        if is_run and _INTERPRETER.fullmatch(name):
            return _check_interpreter(name, rest, stdin)
        if at_program and name == "ssh":
            return _check_ssh(rest, stdin)
        if at_program and name in ("eval", "watch"):
            return _check_shell_text(" ".join(rest))
        at_program = at_program and name in _WRAPPERS
    return None


def _split_options(words: list[str], with_value: re.Pattern[str]) -> tuple[list[str], list[str]]:
    at = 0
    while at < len(words) and words[at].startswith(("-", "+")):
        at += 2 if with_value.fullmatch(words[at]) else 1
    return words[:at], words[at:]


def _check_shell(words: list[str], stdin: str) -> None:
    options, operands = _split_options(words, _SHELL_OPTION_WITH_VALUE)
    letters = "".join(option for option in options if re.fullmatch("-[a-zA-Z]+", option))
    if "c" in letters and operands:
        _check_shell_text(operands[0])
    elif "s" in letters or not operands:
        _check_shell_text(stdin)
    else:
        _check_words(operands[:1])


def _check_interpreter(name: str, words: list[str], stdin: str) -> None:
    options, operands = _split_options(words, _INTERPRETER_OPTION_WITH_VALUE)
    if "-" in options or not operands:
        operands = [stdin]
    glued = (option for option in options if option.startswith(("-c", "-e", "--eval")))
    if any(map(_has_value, (operands[0], *glued))):
        raise Invalid(
            f"a token's text would be code, or choose a script, for {name}. {_PASS_IT_ON}"
        )


def _check_ssh(words: list[str], stdin: str) -> None:
    options, operands = _split_options(words, _SSH_OPTION_WITH_VALUE)
    if operands and _has_value(operands[0][:1]) and "--" not in options:
        raise Invalid("a token could pass for an option of ssh. Put '--' before the host.")
    _check_shell_text(" ".join(operands[1:]) or stdin)


def _check_shell_text(text: str) -> None:
    if _BARE in text:
        raise Invalid(
            "a token's text would be run by the shell. Wrap the value, as in "
            f"${{quote(input.data.name)}}. Or else: {_PASS_IT_ON}"
        )
    if _QUOTED not in text:
        return
    if any(_QUOTED in quoting for quoting in _QUOTING.findall(text)):
        raise Invalid(
            "quote() makes a word of its own, and protects nothing inside quotes, a comment, "
            f"arithmetic or a here-document. Move it out. Or else: {_PASS_IT_ON}"
        )
    # This shell takes the quotes off, so a program that runs its arguments gets the value bare.
    lexer = shlex.shlex(text.replace(_QUOTED, _BARE), posix=True, punctuation_chars=";&|()\n")
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t", True, ""
    statements: list[list[str]] = [[]]
    try:
        for word in lexer:
            if word and not word.strip(";&|()\n"):
                statements.append([])
            else:
                statements[-1].append(word)
    except ValueError:
        raise Invalid("the shell text has a quote with no partner. Close or remove it.") from None
    for statement in statements:
        _check_words(statement)
