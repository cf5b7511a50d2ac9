"""docs/gallery.jpg: two draws of each transform that changes how an image looks."""

import math
from typing import Any

import skimage.data
from PIL import Image, ImageDraw

import datarax_compat as torch
from datarax_compat import tv_tensors
from datarax_compat.transforms import v2
from docs._site.calls import call_of, make

SHOWN = """
Identity Resize RandomResize RandomShortestSize ScaleJitter RandomResizedCrop CenterCrop RandomCrop FiveCrop
RandomIoUCrop Pad RandomZoomOut RandomHorizontalFlip RandomVerticalFlip RandomRotation RandomAffine
RandomPerspective ElasticTransform ColorJitter RandomPhotometricDistort RandomChannelPermutation Grayscale
RandomInvert RandomPosterize RandomSolarize RandomAutocontrast RandomEqualize RandomAdjustSharpness
GaussianBlur GaussianNoise JPEG RandomErasing AutoAugment RandAugment TrivialAugmentWide AugMix MixUp CutMix
""".split()  # noqa: SIM905
_SIDE, _COLUMNS = 96, 4
_CELL = (2 * _SIDE + 28, _SIDE + 28)


def _photo(pixels: Any) -> Any:
    image = v2.Compose([v2.ToImage(), v2.Resize(_SIDE), v2.CenterCrop(_SIDE)])(pixels)
    # Short of black and white, so that a stretch of contrast shows.
    return v2.functional.adjust_contrast(image, 0.8)


def _draw(name: str, column: int, image: Any, other: Any) -> Image.Image:
    step, as_float = make(name), v2.ToDtype(torch.float32, scale=True)
    if name in ("MixUp", "CutMix"):
        result = step(as_float(torch.stack([image, other])), torch.arange(2))[0][0]
    elif name == "FiveCrop":
        result = step(image)[3 * column]
    elif name == "RandomIoUCrop":
        face = tv_tensors.BoundingBoxes([[20, 5, 70, 70]], format="XYXY", canvas_size=(_SIDE, _SIDE))
        result = step(image, face)[0]
    else:
        result = step(as_float(image) if name == "GaussianNoise" else image)
    tile = v2.functional.to_pil_image(result)
    tile.thumbnail((_SIDE, _SIDE))
    return tile


def picture() -> Image.Image:
    image, other = _photo(skimage.data.astronaut()[:300, 70:370]), _photo(skimage.data.chelsea())
    sheet = Image.new("RGB", (_COLUMNS * _CELL[0], math.ceil(len(SHOWN) / _COLUMNS) * _CELL[1]), "white")
    for index, name in enumerate(SHOWN):
        left, top = index % _COLUMNS * _CELL[0] + 12, index // _COLUMNS * _CELL[1] + 22
        ImageDraw.Draw(sheet).text((left, top - 16), call_of(name), "black", font_size=11)
        torch.manual_seed(0)
        for column in range(2):
            sheet.paste(_draw(name, column, image, other), (left + column * (_SIDE + 4), top))
    return sheet
