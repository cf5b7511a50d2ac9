"""Our time for one call on an image, over torchvision's: `python -m benchmarks.eager [TRANSFORM ...]`."""

import statistics
import sys
import time
from typing import Any

import numpy as np
import skimage.data
import torch
import torchvision.transforms.v2
from PIL import Image

import datarax_compat.transforms.v2

CALLS = {
    "Resize": (200,),
    "CenterCrop": (224,),
    "RandomCrop": (224, 4),
    "RandomResizedCrop": (224,),
    "RandomHorizontalFlip": (),
    "Pad": (4, 0, "reflect"),
    "ColorJitter": (0.4, 0.4, 0.4, 0.1),
    "Grayscale": (3,),
    "RandomInvert": (1,),
    "RandomSolarize": (0.5, 1),
    "RandomPosterize": (4, 1),
    "RandomAutocontrast": (1,),
    "RandomEqualize": (1,),
    "RandomAdjustSharpness": (2, 1),
    "GaussianBlur": (23,),
    "RandomRotation": (30,),
    "RandomAffine": (30,),
    "RandomPerspective": (),
    "ElasticTransform": (),
    "RandAugment": (),
    "TrivialAugmentWide": (),
    "AugMix": (),
    "PILToTensor": (),
    "ToTensor": (),
    "Normalize": ([0.5, 0.4, 0.3], [0.2, 0.3, 0.4]),
}
_ONLY_FOR = {"PILToTensor": "PIL", "ToTensor": "PIL", "Normalize": "float32"}


def seconds(module: Any, transform: Any, image: Any, seed: int) -> float:
    """Under one seed, both sides draw the same work."""
    module.manual_seed(seed)
    start = time.thread_time()
    for _ in range(4):
        transform(image)
    return time.thread_time() - start


def ratio(name: str, kind: str, image: Image.Image) -> float:
    """A PIL image goes through v1, and a tensor through v2."""
    sides = []
    for module, vision in ((torch, torchvision), (datarax_compat, datarax_compat)):
        transforms = vision.transforms if kind == "PIL" else vision.transforms.v2
        planes = np.asarray(image).transpose(2, 0, 1).copy()
        given = (
            image
            if kind == "PIL"
            else module.from_numpy(planes if kind == "uint8" else planes / np.float32(255))
        )
        sides.append((module, getattr(transforms, name)(*CALLS[name]), given))
    return statistics.median(seconds(*sides[1], seed) / seconds(*sides[0], seed) for seed in range(9))


def main() -> None:
    # As in a worker of torch's loader.
    torch.set_num_threads(1)
    datarax_compat.warm_up()
    image, kinds = Image.fromarray(skimage.data.astronaut()).resize((300, 256)), ("PIL", "uint8", "float32")
    print(f"{'':24}{''.join(f'{kind:>9}' for kind in kinds)}")
    for name in sys.argv[1:] or CALLS:
        cells = [
            f"{ratio(name, kind, image):9.2f}" if _ONLY_FOR.get(name, kind) == kind else " " * 9
            for kind in kinds
        ]
        print(f"{name:24}{''.join(cells)}", flush=True)


if __name__ == "__main__":
    main()
