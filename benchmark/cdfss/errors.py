"""Errors that the user can put right."""

from collections.abc import Iterable


class BenchError(Exception):
    """Bad input. The message names the cause and the way out; the CLI prints it with no traceback."""


def unknown(kind: str, name: object, choices: Iterable[str]) -> BenchError:
    return BenchError(f"Unknown {kind} {name!r}. Choose from: {', '.join(sorted(choices)) or '(there are none)'}.")
