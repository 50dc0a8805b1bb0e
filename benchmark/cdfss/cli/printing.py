"""Printing to standard output. Users' text is never read as markup or as terminal codes."""

from collections.abc import Iterable, Sequence
from textwrap import wrap

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from cdfss.errors import redact
from cdfss.reports.escape import terminal_text


def plain(value: object, style: str = "") -> Text:
    return Text("\n".join(map(terminal_text, redact(str(value)).splitlines())), style)


def print_text(text: str, style: str = "") -> None:
    Console().print(plain(text, style), soft_wrap=True)


def print_table(title: str, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    columns = [Column(heading, overflow="fold", no_wrap=not index) for index, heading in enumerate(headings)]
    table = Table(*columns, title=plain(title, "bold"), title_justify="left", box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*map(plain, row))
    Console().print(table)


def print_entry(name: str, status: str, style: str, lines: Sequence[str]) -> None:
    """A name and its status, with indented text below."""
    console = Console()
    console.print(Text.assemble(plain(name, "bold"), "  ", plain(status, style)))
    for line in filter(None, lines):
        for row in wrap(line, console.width, initial_indent="    ", subsequent_indent="    ", break_on_hyphens=False):
            print(plain(row).plain)
