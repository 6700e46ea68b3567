"""Checks and scales the images in tool results. Each image is given as base64 text."""

import base64
import io
from typing import NamedTuple

MAX_ENCODED = 5_000_000
MAX_SIDE = 8_000
MAX_SIDE_AMONG_MANY = 2_000
"""Anthropic's limit on each image once a request has more than 20."""

_FORMATS = ("PNG", "JPEG", "WEBP", "GIF")
_MAX_REMEMBERED = 4_096


class ImageFacts(NamedTuple):
    """What an image really is, whatever its block claims."""

    mime_type: str
    size: tuple[int, int]


# Each request asks about the same images again. The key is a hash, so no image is kept alive.
_remembered: dict[tuple[int, int], ImageFacts | None] = {}


def image_facts(encoded: str) -> ImageFacts | None:
    """Return None if the image is broken, cut short, or too large for Anthropic."""
    key = (hash(encoded), len(encoded))
    try:
        return _remembered[key]
    except KeyError:
        if len(_remembered) >= _MAX_REMEMBERED:
            _remembered.clear()
        facts = _remembered[key] = _decoded(encoded) if len(encoded) <= MAX_ENCODED else None
        return facts


def scaled_down(encoded: str) -> str:
    """Return a valid image in its own format, with no side over `MAX_SIDE_AMONG_MANY`."""
    from PIL import Image, ImageOps

    with Image.open(io.BytesIO(base64.b64decode(encoded)), formats=_FORMATS) as image:
        # The copy has no EXIF data, so the pixels themselves must be upright.
        upright = ImageOps.exif_transpose(image)
        upright.thumbnail((MAX_SIDE_AMONG_MANY, MAX_SIDE_AMONG_MANY))
        upright.save(file := io.BytesIO(), image.format)
    return base64.b64encode(file.getvalue()).decode()


def _decoded(encoded: str) -> ImageFacts | None:
    # Pillow is imported late, since most programs never see an image.
    from PIL import Image

    try:
        data = base64.b64decode(encoded, validate=True)
        with Image.open(io.BytesIO(data), formats=_FORMATS) as image:
            if image.format not in _FORMATS or max(image.size) > MAX_SIDE:
                return None
            facts = ImageFacts(f"image/{image.format.lower()}", image.size)
            # A PNG that lacks only its last bytes still loads, and `verify` reads only PNGs.
            image.verify()
        with Image.open(io.BytesIO(data), formats=_FORMATS) as image:
            image.load()
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return None
    return facts
