"""scikit-learn's 1,797 digits, split once, and multiplied by shifting and blurring."""

from functools import cache
from typing import Final, NamedTuple

import numpy as np
from sklearn.datasets import load_digits

from consensor_models.arrays import Floats, Ints

_TRAINING_IMAGES: Final = 1_000
_SIDE: Final = 8
_SHIFT_PIXELS: Final = 1.0
_BLUR_PIXELS: Final = (0.4, 0.8)


class Digits(NamedTuple):
    pixels: Ints
    """(images, 64), from 0 to 16."""
    labels: Ints

    def distorted(self, count: int, random: np.random.Generator) -> "Digits":
        """So many images, drawn from these, each with a shift and a blur of its own."""
        drawn = random.integers(len(self.labels), size=count)
        images = self.pixels[drawn].reshape(count, _SIDE, _SIDE)
        smeared = _smear(count, random) @ images @ _smear(count, random).transpose(0, 2, 1)
        return Digits(np.rint(smeared).astype(int).reshape(count, -1), self.labels[drawn])


class Split(NamedTuple):
    training: Digits
    held_out: Digits
    """No model sees these, or any distortion of them, before the stream does."""


@cache
def split() -> Split:
    pixels, labels = load_digits(return_X_y=True)
    parts = np.split(np.random.default_rng(0).permutation(len(labels)), [_TRAINING_IMAGES])
    return Split(*(Digits(pixels[part].astype(int), labels[part]) for part in parts))


def _smear(count: int, random: np.random.Generator) -> Floats:
    """For each image, the matrix that shifts and blurs it along one axis."""
    shift = random.uniform(-_SHIFT_PIXELS, _SHIFT_PIXELS, (count, 1, 1))
    blur = random.uniform(*_BLUR_PIXELS, (count, 1, 1))
    place = np.arange(_SIDE)
    weights = np.exp(-0.5 * ((place[:, None] - place + shift) / blur) ** 2)
    return np.asarray(weights / weights.sum(axis=2, keepdims=True))
