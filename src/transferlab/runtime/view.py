"""What the network is shown of a picture."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self


@dataclass(frozen=True)
class View:
    """All that decides the pixels of a network's input."""

    height: int
    width: int
    fit: str = "center"  # center crops the middle of a picture, and none squeezes all of it in.
    channels: int = 3
    interpolation: str = "bilinear"
    margin: float = 1.14  # How much larger than the input a picture is made before the crop.

    @property
    def size(self) -> tuple[int, int]:
        return self.height, self.width

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.channels, self.height, self.width

    @property
    def pixels(self) -> int:
        return self.height * self.width

    @property
    def resized(self) -> tuple[int, int]:
        """The height and width that a picture must cover before its centre is cropped."""
        margin = self.margin if self.fit == "center" else 1
        return int(margin * self.height), int(margin * self.width)

    @property
    def img_size(self) -> int | tuple[int, int]:
        """As timm takes it."""
        return _brief(self.size)

    @property
    def key(self) -> tuple[object, ...]:
        """Names its pixels in the cache."""
        return self.fit, self.img_size, self.channels, _brief(self.resized), self.interpolation

    def to_json(self) -> dict[str, Any]:
        return {
            "img_size": self.img_size,
            "crop": self.fit,
            "interpolation": self.interpolation,
            "margin": self.margin,
        }

    def for_readers(self) -> dict[str, Any]:
        """For people and programs that prepare images themselves."""
        steps = f"resize the whole picture to {self.height} by {self.width}"
        if self.fit == "center":
            height, width = self.resized
            steps = f"resize until it just covers {height} by {width}, crop the centre to {self}"
        return {
            "resize": _brief(self.resized),
            "channels": self.channels,
            "preprocessing": "Apply the EXIF rotation, convert to sRGB, lay transparency over "
            f"white, {steps} (Pillow, {self.interpolation}), divide by 255, subtract mean, divide "
            "by std; layout NCHW.",
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        size = stored["img_size"]
        height, width = (size, size) if isinstance(size, int) else size
        optional = {name: stored[name] for name in ("interpolation", "margin") if name in stored}
        return cls(height, width, stored["crop"], len(stored["mean"]), **optional)

    def __str__(self) -> str:
        return str(self.height) if self.height == self.width else f"{self.height}x{self.width}"


def _brief(size: tuple[int, int]) -> int | tuple[int, int]:
    """One number stands for a square."""
    return size[0] if size[0] == size[1] else size
