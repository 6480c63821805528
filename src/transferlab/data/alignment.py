"""Whether one picture is another, turned, cropped, mirrored or brightened."""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from transferlab.runtime.images import decode

SIDE = 144  # Of a square with as many pixels as a sketch has at most.
KEYPOINTS = 128
_BLOCK = 12
_FEWEST_INLIERS = 3
# Any two plain shapes fit with fewer inliers than this, so such a pair needs detail all over.
_CONVINCING_INLIERS, _ALL_OVER = 10, 0.8
_LEAST_OVERLAP = 0.3
# A mirror reverses the rows of a SIFT descriptor's 4x4 cells, and each cell's eight directions.
MIRRORED = np.arange(128).reshape(4, 4, 8)[::-1, :, -np.arange(8)].ravel()


class Sketch(NamedTuple):
    """A small grey picture, and its SIFT keypoints."""

    grey: np.ndarray
    points: np.ndarray
    descriptors: np.ndarray


class Match(NamedTuple):
    """Of two pictures that look alike once aligned."""

    same: bool  # They agree in detail too.
    in_place: bool  # Neither is tilted or zoomed against the other.


def pack(path: Path) -> tuple[np.ndarray, tuple[int, int, int]]:
    """A file's sketch as a row of the cache, and the sizes that `unpack` needs."""
    image = decode(path, SIDE).convert("L")
    scale = min(1, SIDE / (image.width * image.height) ** 0.5)
    width, height = (int(np.clip(side * scale, 1, SIDE**2)) for side in image.size)
    grey = np.asarray(image.resize((width, height), Image.Resampling.LANCZOS))
    # More lenient than the defaults, which find next to nothing in an X-ray or a plain surface.
    sift = cv2.SIFT.create(
        KEYPOINTS, contrastThreshold=0.005, edgeThreshold=20, sigma=1.4, enable_precise_upscale=True
    )
    keypoints, descriptors = sift.detectAndCompute(grey, None)
    count = min(len(keypoints), KEYPOINTS)
    row = np.zeros(SIDE**2 + KEYPOINTS * (8 + 128), np.uint8)
    sketch = unpack(row, (height, width, count))
    sketch.grey[:] = grey
    if count:
        sketch.points[:] = [keypoint.pt for keypoint in keypoints[:count]]
        # RootSIFT, whose products compare histograms better than SIFT's own distances do.
        shares = descriptors[:count] / descriptors[:count].sum(1, keepdims=True).clip(1)
        sketch.descriptors[:] = (512 * np.sqrt(shares)).clip(max=255)
    return row, (height, width, count)


def unpack(row: np.ndarray, sizes: tuple[int, int, int]) -> Sketch:
    height, width, count = sizes
    grey, points, descriptors = np.split(row, [SIDE**2, SIDE**2 + 8 * KEYPOINTS])
    return Sketch(
        grey[: height * width].reshape(height, width),
        points.view(np.float32).reshape(-1, 2)[:count],
        descriptors.reshape(-1, 128)[:count],
    )


def match(a: Sketch, b: Sketch) -> Match | None:
    fits = filter(None, (_fit(a, b, mirrored) for mirrored in (False, True)))
    return max(filter(None, (_compare(a.grey, b.grey, *fit) for fit in fits)), default=None)


def _fit(a: Sketch, b: Sketch, mirrored: bool) -> tuple[np.ndarray, int] | None:
    """The affine map from `b` to `a` that most matching keypoints fit, and how many do."""
    if min(len(a.points), len(b.points)) < _FEWEST_INLIERS:
        return None
    others = b.descriptors[:, MIRRORED] if mirrored else b.descriptors
    cosines = a.descriptors.astype(np.float32) @ others.astype(np.float32).T / 512**2
    best = cosines.argmax(1)
    mutual = (cosines.argmax(0)[best] == np.arange(len(best))) & (cosines.max(1) > 0.9)
    # SIFT gives a point once for each of its directions.
    target, once = np.unique(a.points[mutual], axis=0, return_index=True)
    if len(target) < _FEWEST_INLIERS:
        return None
    flip = np.array([-1 if mirrored else 1, 1, 1], np.float32)
    source = b.points[best[mutual][once]] * flip[:2]
    transform, inliers = cv2.estimateAffinePartial2D(
        source, target, ransacReprojThreshold=4, maxIters=200
    )
    if transform is None or inliers.sum() < _FEWEST_INLIERS:
        return None
    # A crop that was resized is stretched, which only the full affine map can follow.
    near = np.linalg.norm(source @ transform[:, :2].T + transform[:, 2] - target, axis=1) < 12
    transform, inliers = cv2.estimateAffine2D(
        source[near], target[near], ransacReprojThreshold=1.5, maxIters=100
    )
    if transform is None or not np.isfinite(transform).all():
        return None
    most, least = np.linalg.svd(transform[:, :2], compute_uv=False)
    plausible = least > 1 / 3 and most < min(3, 1.6 * least)
    return (transform * flip, int(inliers.sum())) if plausible else None


def _compare(a: np.ndarray, b: np.ndarray, transform: np.ndarray, inliers: int) -> Match | None:
    """Correlates fine detail block by block, which no change of brightness moves."""
    if abs(np.linalg.det(transform[:, :2])) > 1:  # Compare at the coarser of the two scales.
        a, b, transform = b, a, cv2.invertAffineTransform(transform)
    size = a.shape[::-1]
    own, other = _radii(a), cv2.warpAffine(_radii(b), transform, size, borderValue=(2,))
    radii = np.maximum(own, other)
    # The inscribed ellipses leave out the corners that a turn has to invent.
    if (radii < 1).sum() < _LEAST_OVERLAP * (own < 1).sum():
        return None
    b = cv2.warpAffine(b, transform, size, flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    shared = ((radii < 1) & ~_blank_in_one(a, b)).astype(np.float32)
    x, y = _details(a) * shared, _details(b) * shared
    blocks = [max(1, side // _BLOCK) for side in size]
    xy, xx, yy, area, radii = (
        cv2.resize(each, blocks, interpolation=cv2.INTER_AREA)
        for each in (x * y, x * x, y * y, shared, radii)
    )
    inside = area > 0.5
    if inside.sum() < 8:
        return None
    xy, xx, yy = (each[inside] / area[inside] for each in (xy, xx, yy))
    energy, correlations = np.maximum(xx, yy), xy / np.sqrt(xx * yy + 1e-6)
    noise = np.quantile(energy * (1 - correlations), 0.25)
    textured = energy > np.clip(8 * noise, 0.5, 3)
    if textured.sum() < (8 if inliers >= _CONVINCING_INLIERS else _ALL_OVER * len(energy)):
        return None
    worst_tenth, worst_quarter = np.quantile(correlations[textured], [0.1, 0.25])
    if worst_quarter < 0.6:
        return None
    # Another object on the same background changes only a few blocks, but bold and central ones.
    bold = (energy >= np.median(energy[textured])) & (radii[inside] < 0.7)
    same = worst_tenth > 0.7 and (correlations[bold] > 0.6).all()
    tilt = np.abs(transform[:, :2] - np.rint(transform[:, :2]).clip(-1, 1)).max()
    return Match(bool(same), bool(tilt < 0.06))


def _radii(grey: np.ndarray) -> np.ndarray:
    """Each pixel's distance from the centre, which is 1 at the middle of every edge."""
    down, across = (np.linspace(-1, 1, side, dtype=np.float32) for side in grey.shape)
    return np.sqrt(down[:, None] ** 2 + across**2)


def _blank_in_one(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Where black or white fill, or a burnt-out highlight, hides what the other picture shows."""
    blank = ((a < 4) & (b > 24)) | ((b < 4) & (a > 24)) | ((a > 251) ^ (b > 251))
    patches = cv2.morphologyEx(blank.astype(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3)))
    return cv2.dilate(patches, np.ones((9, 9))) > 0


def _details(grey: np.ndarray) -> np.ndarray:
    pixels = grey.astype(np.float32)
    return cv2.GaussianBlur(pixels, (0, 0), 1) - cv2.GaussianBlur(pixels, (0, 0), 2.2)
