import numpy as np
import pytest
from scipy.io import savemat

from cdfss import BenchError, open_dataset
from support.data_trees import blob, pairs, photo, save, tasks_of


def cracks(root):
    (root / "groundTruth").mkdir(parents=True)
    for number in (1, 2, 42):
        save(root / "image" / f"{number:03d}.jpg", photo(number))
        regions = 1 + blob(number).astype(np.uint16)
        regions[-2:] = 3
        savemat(root / "groundTruth" / f"{number:03d}.mat", {"groundTruth": {"Segmentation": regions}})
    save(root / "image" / "301.jpg", photo(9))


def vessels(root):
    names = [f"Image_{child:02d}{eye}" for child in range(1, 9) for eye in "LR"]
    pairs(root, root, [(f"{name}.jpg", f"{name}_1stHO.png") for name in names])
    for name in names:
        save(root / f"{name}_2ndHO.png", ~blob(0))


def membranes(root, count=30):
    for number in range(count):
        save(root / "membrane/train/image" / f"{number}.png", photo(number))
        save(root / "membrane/train/label" / f"{number}.png", ~blob(number))


def plants(root):
    (root / "annotations").mkdir(parents=True)
    for number in (1, 2):
        save(root / "images" / f"{number:03d}_image.png", photo(number))
        save(root / "masks" / f"{number:03d}_mask.png", ~blob(number))


@pytest.mark.parametrize(
    ("build", "count", "first"), [(cracks, 2, 1), (vessels, 16, 0), (membranes, 30, 0), (plants, 2, 1)]
)
def test_each_set_is_found_as_downloaded_and_marks_its_structure(build, count, first, tmp_path):
    build(tmp_path / "unpacked")
    dataset = open_dataset(build.__name__, tmp_path)
    [category] = dataset.index
    assert (len(category.samples), dataset.scanned.unpaired) == (count, [])
    assert np.array_equal(dataset.label(category.samples[0], category.name), blob(first))


@pytest.mark.parametrize("protocol", ["paper", "patnet", "leave-one-out"])
def test_no_reference_shows_the_targets_person_or_a_neighbouring_slice(protocol, tmp_path):
    vessels(tmp_path / "eyes")
    membranes(tmp_path)

    def gaps(name):
        tasks = tasks_of(name, tmp_path, protocol, shots=5)[1].tasks
        number = lambda sample: int("".join(filter(str.isdecimal, sample.image)))  # noqa: E731
        return {abs(number(a) - number(b)) for task in tasks for a in task.references for b in task.targets}

    assert (min(gaps("vessels")), min(gaps("membranes"))) == (1, 2)


@pytest.mark.parametrize("protocol", ["paper", "patnet", "leave-one-out"])
def test_two_neighbouring_slices_give_no_task(protocol, tmp_path):
    membranes(tmp_path, 2)
    message = "too few images for 1 reference and" if protocol == "paper" else "No image can be a reference"
    with pytest.raises(BenchError, match=message):
        tasks_of("membranes", tmp_path, protocol)


def test_a_damaged_mask_is_named(tmp_path):
    cracks(tmp_path)
    (tmp_path / "groundTruth/001.mat").write_text("cut short")
    dataset = open_dataset("cracks", tmp_path)
    with pytest.raises(BenchError, match=r"001\.mat"):
        dataset.label(dataset.index[0].samples[0], "crack")
