"""One call on a PIL image, as a ratio of our time to torchvision's: `python -m benchmarks.eager`."""

import statistics
import time
from typing import Any

import skimage.data
import torch
import torchvision.transforms
from PIL import Image

import datarax_compat

CALLS = {
    "Resize": (256,),
    "CenterCrop": (224,),
    "RandomCrop": (224, 4),
    "RandomResizedCrop": (224,),
    "RandomHorizontalFlip": (),
    "Pad": (4, 0, "reflect"),
    "ColorJitter": (0.4, 0.4, 0.4, 0.1),
    "Grayscale": (3,),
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
}


def seconds(module: Any, transform: Any, image: Image.Image, seed: int) -> float:
    """Under one seed, both sides draw the same work."""
    module.manual_seed(seed)
    start = time.perf_counter()
    for _ in range(4):
        transform(image)
    return time.perf_counter() - start


def main() -> None:
    # As in a worker of torch's loader.
    torch.set_num_threads(1)
    image = Image.fromarray(skimage.data.astronaut()).resize((300, 256))
    for name, arguments in CALLS.items():
        theirs, ours = (
            getattr(module.transforms, name)(*arguments) for module in (torchvision, datarax_compat)
        )
        times = [
            (seconds(torch, theirs, image, seed), seconds(datarax_compat, ours, image, seed))
            for seed in range(9)
        ]
        print(f"{name:22}{statistics.median(own / other for other, own in times):.2f}", flush=True)


if __name__ == "__main__":
    main()
