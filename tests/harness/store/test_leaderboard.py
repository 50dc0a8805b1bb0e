import re
import shutil
from pathlib import Path

import pytest

import cdfss
from cdfss import BenchError
from cdfss.reports.leaderboard import MARKER, write_leaderboard
from support.made_runs import HOSTILE, add, task_list

RESULTS = Path(__file__).parents[3] / "results"


def contribute(name, iou, seeds=(0,), label="toy", **tasks):
    for seed in seeds:
        add(name, label, task_list(seed=seed, **tasks), iou)
    cdfss.pack(name, f"board/{name}.zip", masks=False)


def tables():
    """The rank, mIoU and file of each row."""
    sections = write_leaderboard(Path("board")).read_text().split("\n### ")[1:]
    return [re.findall(r"^\| (\d+) \|.*?\|.*?\| ([\d.]+).*\[(\w+)\]", section, re.M) for section in sections]


def test_only_equal_tasks_are_ranked_together_and_no_file_changes_anothers_figures():
    for name, iou in {"a": 40, "b": 60, "c": 60}.items():
        contribute(name, iou)
    contribute("d", 90, seeds=(0, 1))
    contribute("e", 80, files="other")
    assert tables() == [
        [("1", "60.0", "b"), ("1", "60.0", "c"), ("3", "40.0", "a")],
        [("1", "90.0", "d")],
        [("1", "80.0", "e")],
    ]


def test_the_text_above_the_marker_is_kept_and_labels_stay_text():
    Path("README.md").write_text(f"Mine.\n{MARKER}\nOld tables")
    contribute("a", 40, label=HOSTILE[0] + HOSTILE[2])
    text = write_leaderboard(Path("board")).read_text()
    assert text.startswith("Mine.\n") and "Old tables" not in text
    assert "<script>" not in text and "\n# g" not in text and "(board/a.zip)" in text


def test_another_page_is_not_overwritten():
    contribute("a", 40)
    Path("README.md").write_text("Mine.")
    with pytest.raises(BenchError, match="not a leaderboard"):
        tables()
    assert Path("README.md").read_text() == "Mine."


def test_an_unfinished_run_is_refused():
    contribute("a", lambda target: 90 if target.position else None)
    with pytest.raises(BenchError, match=r"a\.zip.*not finished"):
        tables()


def test_a_file_with_masks_is_refused(run):
    run()
    cdfss.pack("run", "board/run.zip")
    with pytest.raises(BenchError, match="--no-masks"):
        tables()


def test_the_committed_leaderboard_is_current(bench):
    shutil.copytree(RESULTS / "leaderboard", "results/leaderboard")
    shutil.copy(RESULTS / "README.md", "results")
    assert bench("leaderboard").code == 0
    generated, committed = (Path(folder, "README.md").read_text(encoding="utf-8") for folder in ("results", RESULTS))
    assert generated == committed, "Run `bench leaderboard`, and commit results/README.md."


@pytest.mark.parametrize(("dataset", "title"), [("lungs", "Chest X-ray"), ("suim", "SUIM")])
@pytest.mark.parametrize("method", ["gf-sam", "matcher", "persam-f", "abcdfss"])
def test_the_checks_of_published_figures_are_those_of_the_packed_runs(method, dataset, title):
    report = cdfss.report(RESULTS / f"leaderboard/literature-{method}-{dataset}.zip", out="report", figures=False)
    rows = {row["method"]: row for row in report.rows}
    page = (RESULTS.parent / "docs/literature.md").read_text(encoding="utf-8")
    size, miou, interval, *_, copied, filled = re.findall(rf"\| `{method}` \| {title} \| (.*) \|", page)[0].split(" | ")
    own = rows[method]
    assert size == f"{own['targets'] // own['seeds']} × {own['seeds']}"
    measured = [
        own["miou"],
        own["miou_low"],
        own["miou_high"],
        rows["copy-mask"]["miou"],
        rows["all-foreground"]["miou"],
    ]
    assert [*map(float, [miou, *interval.split(" to "), copied, filled])] == pytest.approx(measured, abs=0.06)


def test_the_miniature_is_not_ranked_against_real_backbones():
    contribute("real", 40)
    add("small", "toy", task_list(), 60, miniature=True)
    cdfss.pack("small", "board/small.zip", masks=False)
    assert tables() == [[("1", "40.0", "real")], [("1", "60.0", "small")]]
