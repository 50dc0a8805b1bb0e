"""From run folders to the report's files."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

from cdfss.dataset import Dataset
from cdfss.errors import BenchError
from cdfss.files import write_whole
from cdfss.reports import Report
from cdfss.reports.accuracy import accuracy_tables
from cdfss.reports.document import Document, Section
from cdfss.reports.efficiency import efficiency_tables
from cdfss.reports.markdown import as_markdown
from cdfss.reports.merging import merge
from cdfss.reports.summary import as_csv, summary_rows
from cdfss.store import RunFolder


def build(
    runs: Sequence[Path],
    out: Path | str | None,
    data: Path | str | None,
    figures: bool,
    datasets: Mapping[str, Dataset],
) -> Report:
    if not runs:
        raise BenchError("Name at least one run folder: the --out of a `bench run`.")
    folders = [RunFolder(path) for path in {run.resolve(): run for run in runs}.values()]
    results = merge(folders)
    if not results.cells:
        raise BenchError(f"{runs[0]} has no results yet. Repeat the `bench run` that made it.")
    home = RunFolder(Path(out).expanduser() if out else folders[0].file("merged") if folders[1:] else folders[0].path)
    sections = [Section("Results", [*accuracy_tables(results), *efficiency_tables(results)], main=True)]
    document = Document(results.title or "Few-shot segmentation results", sections)
    rows = summary_rows(results)
    write_whole(home.file("summary.csv"), as_csv(rows))
    write_whole(home.file("report.md"), as_markdown(document))
    return Report(rows, home.path, sum(row["failed"] for row in rows), sum(row["missing"] for row in rows), document)
