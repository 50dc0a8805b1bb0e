"""Several classes are fitted together and decided pixel by pixel."""

from pathlib import Path

import numpy as np
import pytest
import torch

import cdfss
from cdfss import BenchError, Prediction
from cdfss.inference.label_maps import label_map
from cdfss.labelling.doubt import doubt
from support.labelling import read, table
from support.scenes import save


class Shade(cdfss.Method):
    """Claims every shade of green, but is surest of its own. Its score says nothing about that."""

    state_is_complete = True

    def prepare(self, references, context):
        return {"green": torch.cat([shown.image[1, shown.mask] for shown in references]).float().mean()}

    def predict(self, state, images):
        chances = [(1 - (image[1] - state["green"]).abs() / 120).clamp(0, 1) for image in images]
        return [Prediction(chance > 0.5, float(state["green"]) / 255, probabilities=chance) for chance in chances]


def field(name, shift):
    labels = np.zeros((20, 30), np.uint8)
    labels[shift : shift + 6, 2:10], labels[shift : shift + 6, 10:20] = 1, 2
    save(Path(f"{name}/images/a.png"), np.uint8([[0, 0, 0], [0, 200, 0], [0, 230, 0]])[labels])
    save(Path(f"{name}/masks/a.png"), labels)
    return labels


@pytest.mark.parametrize("way", ["one state", "two states", "references"])
def test_each_of_two_similar_classes_keeps_its_pixels(way):
    field("known", 2)
    truth, files = field("unknown", 9), {"images": "known/images", "masks": "known/masks", "quiet": True}
    together = files | {"label": [1, 2], "category": ["crop", "weed"]}
    if way == "one state":
        cdfss.fit(Shade, out="both.safetensors", **together)
        source = {"state": "both.safetensors"}
    elif way == "two states":
        source = {
            "state": [cdfss.fit(Shade, **files, label=n, category=name) for n, name in [(1, "crop"), (2, "weed")]]
        }
    else:
        source = together
    assert cdfss.segment("unknown/images", "out", method=Shade, **source).classes == ["crop", "weed"]
    assert np.array_equal(read("out/a.png"), truth)


class MaskOnly(Shade):
    def predict(self, state, images):
        return [Prediction(found.mask, found.score) for found in super().predict(state, images)]


@pytest.mark.parametrize("tile_size", [None, 32])
@pytest.mark.parametrize("method", [Shade, MaskOnly])
def test_a_class_that_loses_its_pixels_for_lack_of_probabilities_is_named(method, tile_size, capsys):
    field("known", 2)
    save(Path("wide/a.png"), np.tile(read("known/images/a.png"), (3, 3, 1)))
    references = {"images": "known/images", "masks": "known/masks", "label": [1, 2], "category": ["crop", "weed"]}
    cdfss.segment("wide", "out", method=method, tile_size=tile_size, **references)
    assert ("that were found for crop." in " ".join(capsys.readouterr().err.split())) == (method is MaskOnly)


def test_all_the_classes_of_a_data_set_are_fitted(bench):
    field("known", 2)
    Path("known/classes.txt").write_text("background\ncrop\nweed\n")
    assert "crop, weed" in bench("fit", "--method", "copy-mask", "--dataset", "folder:known", "--out", "s").out
    assert bench("segment", "--state", "s", "--out", "out", "known/images").code == 0
    assert [(row["class"], row["area"]) for row in table()] == [("crop", "48"), ("weed", "60")]


@pytest.mark.parametrize(("label", "category", "message"), [([1, 2], "crop", "one --category"), ([1, 1], None, "once")])
def test_classes_need_a_name_each(label, category, message):
    field("known", 2)
    with pytest.raises(BenchError, match=message):
        cdfss.fit(Shade, "known/images", "known/masks", label=label, category=category)


def test_without_probabilities_the_higher_score_wins_an_overlap():
    everything = torch.ones(1, 1, dtype=torch.bool)
    assert label_map([Prediction(everything, 0.2), Prediction(everything, 0.7)], (1, 2)).tolist() == [[2, 2]]


def test_a_class_that_loses_its_pixels_to_a_higher_score_is_named(capsys):
    class Unsure(Shade):
        def predict(self, state, images):
            return [Prediction(found.mask, found.score) for found in super().predict(state, images)]

    field("known", 2)
    references = {"images": "known/images", "masks": "known/masks", "label": [1, 2], "category": ["crop", "weed"]}
    for method, warnings in [(Shade, 0), (Unsure, 1)]:
        cdfss.segment("known/images", method.__name__, method=method, **references)
        assert capsys.readouterr().err.count("were found for crop.") == warnings


def test_soft_probabilities_are_doubtful():
    sure, unsure = (torch.tensor([[high, 1 - high]]) for high in (0.99, 0.6))
    low, high = (doubt([Prediction(chances > 0.5, 0.9, probabilities=chances)]) for chances in (sure, unsure))
    assert 0 < low < 0.05 < 0.4 < high < 1


def test_a_narrow_miss_and_a_contested_mask_are_doubtful_but_a_plainly_empty_image_is_not():
    sure, blank = torch.tensor([[0.99, 0.01]]), torch.full((1, 2), 0.01)
    left, right, none = (Prediction(own > 0.5, probabilities=own) for own in (sure, 1 - sure, blank))
    assert max(doubt([none]), doubt([left, right]), doubt([Prediction(sure > 0.5, 0.02, fell_back=True)])) < 0.05
    assert doubt([left, left]) > 0.5 and doubt([Prediction(sure > 0.5, 0.45, fell_back=True)]) == 0.9
