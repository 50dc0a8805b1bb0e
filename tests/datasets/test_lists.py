"""Split lists and pickles."""

import hashlib
import pickle
from collections import OrderedDict, defaultdict
from pathlib import Path

import numpy as np
import pooch
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from cdfss import BenchError, open_dataset
from cdfss.images.annotations.regions import shows, union
from cdfss_datasets.common import splits as pinned
from cdfss_datasets.common.pickles import read_pickle
from support import data_trees as trees
from support.data_trees import tasks_of

CLASSES = {f"ISIC_{number:07d}": ("nevus", "seborrheic_keratosis")[number % 2] for number in range(6)}
ROWS = "ID,Class\n" + "".join(f"{key},{name}\n" for key, name in CLASSES.items())


@pytest.fixture
def served(monkeypatch, tmp_path):
    """The addresses that were asked for. Each is answered with ROWS."""
    asked = []

    def answer(url, file, _):
        asked.append(url)
        Path(file).write_text(ROWS)

    monkeypatch.setattr(pooch.core, "choose_downloader", lambda *_, **__: answer)
    monkeypatch.setenv("CDFSS_CACHE", str(tmp_path / "cache"))
    trees.isic(Path("data"), CLASSES)
    return asked


def test_a_list_is_fetched_once(served, monkeypatch):
    monkeypatch.setitem(
        pinned.PINNED, "isic/class_id.csv", ("isic/class_id.csv", hashlib.sha256(ROWS.encode()).hexdigest())
    )
    open_dataset("isic", "no data yet").download()
    assert len(tasks_of("isic", "data")[1].tasks) == 2
    assert served == [f"{pinned.SOURCE}isic/class_id.csv"]


def test_a_list_with_another_hash_is_not_used(served):
    with pytest.raises(BenchError, match=r"could not be fetched.*CDFSS_SPLITS"):
        tasks_of("isic", "data")
    assert not list(Path("cache").rglob("*.csv"))


def test_a_named_folder_is_used_and_is_no_part_of_the_hash(served):
    for folder in ("one", "two"):
        Path(folder, "isic").mkdir(parents=True)
        Path(folder, "isic/class_id.csv").write_text(ROWS)
    assert tasks_of("isic", "data", splits="one")[1].info == tasks_of("isic", "data", splits="two")[1].info
    with pytest.raises(BenchError, match=r"three has no isic/class_id\.csv"):
        tasks_of("isic", "data", splits="three")
    assert served == []


def test_the_pins_are_those_of_the_published_lists(splits):
    for name, (_, digest) in pinned.PINNED.items():
        if not name.startswith(("coco20i/", "pascal5i/train")):  # the shared copies lack these
            assert hashlib.sha256((splits / name).read_bytes()).hexdigest() == digest


def test_isics_list_may_come_from_a_spreadsheet():
    trees.isic(Path("data"), CLASSES)
    Path("data/class_id.csv").write_text(ROWS)
    clean = tasks_of("isic", "data")[1]
    saved = "Diagnoses;\n;\n" + ROWS.replace(",", " ; ").replace("seborrheic_k", "Seborrheic K")
    Path("data/class_id.csv").write_text(saved, encoding="utf-16", newline="\r\n")
    assert tasks_of("isic", "data")[1] == clean


def test_a_whole_data_set_never_runs_without_its_list(tmp_path):
    trees.fss(tmp_path / "fewshot_data", ["abacus"])
    for number in range(300):
        (tmp_path / "fewshot_data" / f"class {number}").mkdir()
    with pytest.raises(BenchError, match="could not be fetched"):
        tasks_of("fss-1000", tmp_path)


def test_a_split_list_cannot_lead_out_of_the_data():
    names = [f"COCO_val2014_{number:012d}" for number in range(3)]
    trees.index_masks(Path("data/val2014"), Path("data/annotations/val2014"), dict.fromkeys(names[:2], (0,)))
    trees.index_masks(Path("private"), Path("private"), dict.fromkeys(names, (0,)))
    Path("data/splits/val").mkdir(parents=True)
    Path("data/splits/val/fold0.pkl").write_bytes(pickle.dumps({0: [f"../private/{name}.jpg" for name in names]}))
    drawn = tasks_of("coco-20i", "data", folds=0)[1]
    assert {path.partition("/")[0] for path in drawn.files} == {"val2014", "annotations"}
    assert "fold 0's list is not the published one" in drawn.info.partial


def test_a_pickles_code_is_not_run(tmp_path):
    class Toucher:
        def __reduce__(self):
            return open, (str(tmp_path / "touched"), "w")

    trees.paco(tmp_path, 3)
    (tmp_path / "paco/paco_part_val.pkl").write_bytes(pickle.dumps({"cid2img": Toucher()}))
    with pytest.raises(BenchError, match=r"paco_part_val\.pkl as plain data: it asks to run _?io\.open"):
        tasks_of("paco-part", tmp_path)
    assert not (tmp_path / "touched").exists()


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_containers_and_numbers_come_out_plain(protocol):
    content = defaultdict(list, {np.int64(7): [OrderedDict(box=np.arange(6.0).reshape(2, 3).T, runs=b"\xff0")]})
    Path("plain.pkl").write_bytes(pickle.dumps(content, protocol))
    assert read_pickle(Path("plain.pkl")) == {7: [{"box": [[0, 3], [1, 4], [2, 5]], "runs": b"\xff0"}]}


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=9)), st.integers(1, 30))
def test_run_lengths_decode_to_what_pycocotools_encoded(mask, scale):
    mask = mask.repeat(scale, 0).repeat(scale, 1)
    assert np.array_equal(union([trees.rle(mask)]), mask)
    assert shows([trees.rle(mask)], (1, 2, 5, 4)) == mask[2:4, 1:5].any()
