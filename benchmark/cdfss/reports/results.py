"""What the runs measured: a result for each label and each set of task lists."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean, stdev

import numpy as np

from cdfss import metrics
from cdfss.records import Entry, Invocation, MethodInfo, Timing
from cdfss.store import RunFolder
from cdfss.tasks import ListInfo, TaskList


@dataclass(eq=False)
class Row:
    """A method under its label."""

    label: str
    info: MethodInfo

    @property
    def tags(self) -> list[str]:
        info = self.info
        flags = {
            "miniature": info.miniature,
            "uses the name": info.uses_category,
            "imported": info.imported,
            "random weights": info.random_weights,
            info.caveat: info.caveat,
        }
        return [tag for tag, applies in flags.items() if applies]

    @property
    def name(self) -> str:
        return f"{self.label} ({'; '.join(self.tags)})" if self.tags else self.label


@dataclass(eq=False)
class Column:
    """One data set at one shot count, with a task list for each seed. Only results in one column are compared."""

    lists: list[ListInfo]
    home: list[RunFolder]  # a folder that holds each list
    variant: str = ""  # a letter, where the report has this data set and shot count with other tasks too

    @property
    def info(self) -> ListInfo:
        return self.lists[0]

    @property
    def title(self) -> str:
        return self.info.title or self.info.dataset

    @property
    def shots(self) -> str:
        shots = f"{self.info.shots}-shot" if self.info.shots else "leave-one-out"
        return f"{shots} ({self.variant})" if self.variant else shots

    @property
    def name(self) -> str:
        return f"{self.title}, {self.shots}"

    @property
    def partial(self) -> list[str]:
        return list(dict.fromkeys(reason for info in self.lists for reason in info.partial))

    @cached_property
    def first_tasks(self) -> TaskList:
        return self.home[0].tasks(self.info.hash)


@dataclass(eq=False)
class Trial:
    """One method on one task list, merged over the folders that hold a part of it."""

    entry: Entry
    info: ListInfo
    folders: list[RunFolder]
    outcomes: np.ndarray  # `metrics.OUTCOME`, one for each finished position, in order
    errors: dict[int, str]  # the last line of each failure, by position

    @property
    def missing(self) -> int:
        return self.info.targets - len(self.outcomes)

    @cached_property
    def score(self) -> metrics.Score | None:
        folds, found = self.info.folds, np.unique(metrics.scored(self.outcomes)["category"])
        if self.missing:  # a class that has not been reached yet has not scored 0
            reached = set(np.array(metrics.class_names(folds), object)[found])
            folds = {fold: [name for name in names if name in reached] for fold, names in folds.items()}
            renumbered = metrics.scored(self.outcomes).copy()
            renumbered["category"] = np.searchsorted(found, renumbered["category"])
            return metrics.score(renumbered, folds) if len(found) else None
        return metrics.score(self.outcomes, folds) if len(found) else None

    @cached_property
    def preparations(self) -> dict[int, dict]:
        return {task: log for folder in self.folders for task, log in folder.preparations(self.entry).items()}


@dataclass(eq=False)
class Result:
    row: Row
    column: Column
    trials: list[Trial]  # one for each of the column's lists
    timings: dict[str, Timing] = field(default_factory=dict)  # by device

    @cached_property
    def scores(self) -> list[metrics.Score]:
        return [trial.score for trial in self.trials if trial.score]

    @property
    def miou(self) -> float:
        return fmean(score.miou for score in self.scores)

    @property
    def fb_iou(self) -> float:
        return fmean(score.fb_iou for score in self.scores)

    @property
    def deviation(self) -> float | None:
        """The sample standard deviation of mIoU over seeds."""
        return stdev(score.miou for score in self.scores) if len(self.scores) > 1 else None

    @property
    def failed(self) -> int:
        return sum(len(trial.errors) for trial in self.trials)

    @property
    def missing(self) -> int:
        return 0 if self.row.info.random_weights else sum(trial.missing for trial in self.trials)

    @property
    def complete(self) -> bool:
        return bool(self.scores) and not self.missing


@dataclass
class Results:
    title: str
    ablation: bool
    rows: list[Row]
    columns: list[Column]
    cells: dict[tuple[Row, Column], Result]
    invocations: list[Invocation]

    def of(self, column: Column) -> list[Result]:
        return [self.cells[row, column] for row in self.rows if (row, column) in self.cells]
