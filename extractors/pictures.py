"""Preprocessing for the frame extractors: the same for a cover and for a frame."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from extractors.specs import FrameSpec


def fit_picture(picture: Image.Image, spec: FrameSpec) -> NDArray[np.uint8]:
    """Resize and crop an RGB picture to `spec.input_shape`."""
    # Only the part that survives the crop is resized, which gives the same pixels sooner.
    resized = np.array(spec.resized(picture.size))
    corner = np.round((resized - spec.input_size) / 2)
    box = np.array([corner, corner + spec.input_size]) * picture.size / resized
    resampling = Image.Resampling[spec.interpolation.upper()]
    return np.asarray(picture.resize(spec.input_size, resampling, box=tuple(box.flat)))
