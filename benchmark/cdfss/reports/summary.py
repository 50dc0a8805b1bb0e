"""summary.csv: one row for each label, data set and shot count."""

from __future__ import annotations

import csv
import io
from typing import Any

from cdfss.reports.escape import spreadsheet_cell
from cdfss.reports.results import Result, Results

PERCENTS = ("miou", "miou_std", "fb_iou")


def summary_rows(results: Results) -> list[dict[str, Any]]:
    pairs = ((row, column) for row in results.rows for column in results.columns)
    return [_row(results.cells[pair]) for pair in pairs if pair in results.cells]


def _row(result: Result) -> dict[str, Any]:
    method, column = result.row.info, result.column
    row: dict[str, Any] = {
        "method": method.method,
        "label": result.row.label,
        "dataset": column.info.dataset,
        "shots": column.info.shots,
        "miou": result.miou if result.scores else None,
        "miou_std": result.deviation,
        "fb_iou": result.fb_iou if result.scores else None,
        "protocol": column.info.protocol,
        "seeds": len(column.lists),
        "targets": sum(len(trial.outcomes) for trial in result.trials),
        "failed": result.failed,
        "missing": result.missing,
        "partial": bool(column.partial),
    }
    return row | {key: round(row[key], 2) for key in PERCENTS if row[key] is not None}


def as_csv(rows: list[dict[str, Any]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(rows[0])
    for row in rows:
        writer.writerow(_field(key, value) for key, value in row.items())
    return text.getvalue()


def _field(key: str, value: Any) -> str:
    if value is None:
        return ""
    return f"{value:.2f}" if key in PERCENTS else spreadsheet_cell(value)
