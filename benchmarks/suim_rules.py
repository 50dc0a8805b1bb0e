"""Measure how far classes, episodes and scoring move a SUIM score: `python benchmarks/suim_rules.py RUN DATA METHOD`.

RUN is a finished run of METHOD on SUIM under the protocol `paper`. Its masks are first scored again in other ways. The
method then runs under the repositories' rules on RUN's own images, whose encodings are still in the cache.
"""

import sys
from collections.abc import Iterator, Sequence
from tempfile import TemporaryDirectory

import pandas as pd

import cdfss
from cdfss import Category, Episode, EpisodeSampler, Sample
from cdfss.images.resize import resize_nearest
from cdfss.metrics import overlap
from cdfss.reports.outcome import Report
from cdfss_datasets.suim import Suim

EPISODES = 70  # ten for each of the seven classes
TARGETS: set[str] = set()
IMAGES: set[str] = set()  # the targets and the references


class EncodedSuim(Suim):
    def draw(self, fold: Sequence[Category], shots: int, stream: EpisodeSampler) -> Iterator[Episode]:
        def among(images: set[str], category: Category) -> list[Sample]:
            return [sample for sample in category.samples if sample.image in images]

        while True:
            for category in fold:
                target = stream.pick(among(TARGETS, category))
                yield Episode(category, stream.supports(among(IMAGES, category), target, shots), (target,))


def miou(counts: pd.DataFrame, *apart: str) -> float:
    sums = counts.groupby([*apart, "class"])[["intersection", "union"]].sum()
    return float(100 * (sums.intersection / sums.union).mean())


def scored_at(side: int, episodes: pd.DataFrame, report: Report, method: str) -> pd.DataFrame:
    counts = []
    for loaded in map(report.load, episodes.episode):
        mask, label = (resize_nearest(one, (side, side)) for one in (loaded.masks[method], loaded.label))
        counts.append(overlap(mask, label)[:2])
    return episodes.assign(intersection=[one for one, _ in counts], union=[one for _, one in counts])


def main(run: str, data: str, method: str) -> None:
    with TemporaryDirectory() as folder:
        report = cdfss.report(run, data=data, out=f"{folder}/report", figures=False)
        episodes = report.episodes[report.episodes.label == method]
        usual, small = (scored_at(side, episodes, report, method) for side in (1024, 400))
        print(f"As reported: {miou(usual, 'seed'):.1f}")
        print(f"Scored at 400 pixels: {miou(small, 'seed'):.1f}")
        print(f"The seeds' episodes pooled: {miou(usual):.1f}")
        print(f"The mean of the episodes' IoUs: {episodes.iou.mean():.1f}", flush=True)

        TARGETS.update(episodes.image)
        IMAGES.update(episodes.image, episodes.references)
        options = {"protocol": "patnet", "limit": EPISODES, "timing": 0, "figures": False, "quiet": True}
        rerun = cdfss.run(methods=method, datasets=EncodedSuim, data=data, out=f"{folder}/run", **options)
        interval = "{miou:.1f} ({miou_low:.1f} to {miou_high:.1f})".format(**rerun.rows[0])
        print(f"Seven classes, a new reference for each target, and 400 pixels: {interval}")
        again = scored_at(400, rerun.episodes, rerun, method)
        print(f"The same without reefs: {miou(again[again['class'] != 'RI']):.1f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
