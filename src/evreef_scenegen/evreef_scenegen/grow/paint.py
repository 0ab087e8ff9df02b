"""Tiling patterns and colour mixing. Pictures are float sRGB in [0, 1], with v = 0 in row 0."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageColor
from scipy import fft, ndimage
from scipy.spatial import KDTree

from evreef_scenegen.noise import filtered, frequencies


def maze(rng: np.random.Generator, size: int, cycles: float) -> np.ndarray:
    """Meandering ridges of even width: a Turing pattern, by repeated filtering and saturation."""
    band = np.exp(-np.square((frequencies(size) / cycles - 1) / 0.38))
    field = rng.standard_normal((size, size), np.float32)
    for _ in range(9):
        field = filtered(np.tanh(2 * field), band)
    return field


def cells(rng: np.random.Generator, size: int, across: int) -> np.ndarray:
    """Packed cushions, about `across` to a side: 1 at their centres and 0 in the creases."""
    seeds = (np.indices((across, across)).reshape(2, -1).T + rng.random((across**2, 2))) / across
    texels = np.indices((size, size)).reshape(2, -1).T / size
    near, second = KDTree(seeds, boxsize=1).query(texels, k=2)[0].T
    return (1 - np.square(near / second)).reshape(size, size).astype(np.float32)


def blurred(field: np.ndarray, sigma: float) -> np.ndarray:
    return fft.irfft2(ndimage.fourier_gaussian(fft.rfft2(field), sigma, n=len(field)))


def sampled(field: np.ndarray, u: np.ndarray, v: np.ndarray) -> np.ndarray:
    where = np.array(np.broadcast_arrays(v, u)) * len(field) - 0.5
    return ndimage.map_coordinates(field, where, order=1, mode="grid-wrap")


def texel_uvs(size: int) -> tuple[np.ndarray, np.ndarray]:
    centres = (np.arange(size) + 0.5) / size
    u, v = np.meshgrid(centres, centres)
    return u, v


def colour(code: str) -> np.ndarray:
    return np.array(ImageColor.getrgb(code), np.float32) / 255


def mix(under: np.ndarray | str, over: np.ndarray | str, cover: np.ndarray) -> np.ndarray:
    below, above = (colour(c) if isinstance(c, str) else c for c in (under, over))
    return below + (above - below) * cover[..., None]


def save_picture(path: Path, picture: np.ndarray, quality: int = 80) -> None:
    levels = (np.clip(picture[::-1], 0, 1) * 255 + 0.5).astype(np.uint8)
    Image.fromarray(levels).save(path, quality=quality, optimize=True)
