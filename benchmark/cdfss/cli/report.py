"""`bench report`."""

from pathlib import Path
from typing import Annotated

import typer

from cdfss import reports


def report(
    runs: Annotated[list[Path], typer.Argument(help="Run folders. Several are merged.", metavar="RUN...")],
    out: Annotated[
        Path | None,
        typer.Option(help="Where to write. By default the run folder, or `merged` in the first of several."),
    ] = None,
    data: Annotated[
        Path | None, typer.Option(help="The data folder, for pictures of which the runs hold no thumbnails.")
    ] = None,
    figures: Annotated[bool, typer.Option(help="Draw the figures, or write tables only.")] = True,
) -> None:
    """Rebuild the tables and figures from run folders. No model is loaded."""
    reports.report(*runs, out=out, data=data, figures=figures).print()
