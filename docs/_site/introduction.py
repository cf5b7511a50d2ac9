"""docs/introduction.jpg: the preview of the introduction's chain."""

import skimage.data
from PIL import Image

from datarax_compat import transforms as T
from datarax_compat.preview import preview


def picture() -> Image.Image:
    steps = [T.RandomResizedCrop(64), T.RandomHorizontalFlip(), T.ColorJitter(0.4, 0.4, 0.4), T.ToTensor()]
    photos = [Image.fromarray(getattr(skimage.data, name)()) for name in ("astronaut", "chelsea", "coffee")]
    return preview(T.Compose([*steps, T.Normalize([0.5] * 3, [0.25] * 3)]), photos, seed=3)
