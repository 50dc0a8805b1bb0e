"""The three sets of settings that Matcher's authors publish."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Preset:
    title: str
    sizes: range  # points in a prompt
    draws: int  # prompts of each size, where there are too many subsets to try them all
    transport_weight: float  # purity has the rest of the score
    merged: int  # masks in the result at one shot
    merged_few_shot: int = 5
    centres: int = 0  # prompt with this many k-means centres of the matched points, or else with the points
    box: bool = False  # add the points' box to each prompt
    dense: bool = False  # add SAM's automatic masks, keep the confident and distinct ones, and merge by distance
    times_coverage: bool = False  # multiply purity by coverage
    least_purity: float = 0.0
    least_coverage: float = 0.0


PRESETS = {
    "fss": Preset("FSS-1000", range(4, 7), 30, 0.8, merged=10, centres=8, times_coverage=True),
    "coco": Preset("COCO", range(1, 7), 64, 1.0, merged=9, dense=True, least_purity=0.02),
    "parts": Preset("part", range(3, 7), 128, 0.5, merged=5, box=True, least_coverage=0.3),
}
