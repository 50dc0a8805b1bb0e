from collections.abc import Sequence

import numpy as np

from cdfss import Category, Dataset, Sample


class Stripes(Dataset):
    """Generated images of one red stripe. A data set of files needs only `categories`."""

    title = "Stripes"

    def categories(self) -> Sequence[Category]:
        samples = [Sample(image=f"{row}.png", mask=f"{row}_mask.png") for row in range(0, 48, 4)]
        return [Category(name="stripe", phrase="a red stripe", samples=samples)]

    def label(self, sample: Sample, category: str) -> np.ndarray:
        row, label = int(sample.image.removesuffix(".png")), np.zeros((64, 64), np.uint8)
        label[row : row + 16] = 1
        return label

    def image(self, sample: Sample) -> np.ndarray:
        return np.array([(90, 90, 90), (220, 30, 30)], np.uint8)[self.label(sample, "stripe")]

    def digest(self, path: str) -> str:
        return "recipe 1"  # change it whenever the pictures change
