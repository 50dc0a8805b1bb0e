"""Tables 1 and 3."""

from cdfss.reports.document import BLANK, Cell, Table
from cdfss.reports.results import Results


def accuracy_tables(results: Results) -> list[Table]:
    heads = [("", "Method"), *((column.title, column.shots) for column in results.columns)]
    first, third = [], []
    for row in results.rows:
        found = [results.cells.get((row, column)) for column in results.columns]
        first.append([Cell(row.name), *(Cell(f"{r.miou:.1f}") if r and r.scores else BLANK for r in found)])
        spread = [BLANK if not r or r.deviation is None else Cell(f"{r.miou:.1f} ± {r.deviation:.1f}") for r in found]
        third.append([Cell(row.name), *spread])
    notes = [f"{column.name} is partial: {'; '.join(column.partial)}." for column in results.columns if column.partial]
    return [
        Table("Table 1. Accuracy: mIoU (%)", heads, {"": first}, notes),
        Table("Table 3. Robustness to the choice of references: mIoU (%)", heads, {"": third}),
    ]
