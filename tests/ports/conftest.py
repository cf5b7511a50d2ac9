import json

import numpy as np
import pytest
import torchvision
from PIL import Image, ImageDraw

import datarax_compat
from tests.compat.datasets.files import write, write_cifar, write_mnist
from tests.images import photo
from tests.ports.sides import PIPELINES, ported


@pytest.fixture(scope="package", autouse=True)
def ports(tmp_path_factory):
    """Makes each pipeline importable, by workers too, as `ported_<name>`."""
    folder = tmp_path_factory.mktemp("ports")
    for path in PIPELINES.glob("*.py"):
        write(folder / f"ported_{path.name}", ported(path.read_text()))
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        yield folder
    datarax_compat.manual_seed(0)


def save(image, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path)


def scene(index):
    return Image.fromarray(np.roll(photo(60 + 7 * index, 110 - 5 * index), 11 * index, axis=1))


def write_voc(folder):
    for index in range(4):
        mask = Image.new("P", scene(index).size)
        mask.putpalette([value * 37 % 256 for value in range(768)])
        ImageDraw.Draw(mask).ellipse((5 * index, 10, 60, 50), fill=15, outline=255, width=3)
        save(scene(index), folder / f"JPEGImages/{index}.jpg")
        save(mask, folder / f"SegmentationClass/{index}.png")
    write(folder / "ImageSets/Segmentation/train.txt", "0\n1\n2\n3\n")


def write_coco(folder):
    images, objects = [], []
    for index in range(4):
        save(image := scene(index), folder / f"val2017/{index}.jpg")
        images.append(
            {"id": index, "file_name": f"{index}.jpg", "width": image.width, "height": image.height}
        )
        for place in range(index + 1):
            x, y = 4.5 + 19 * place, 3.25 + 8 * place
            shape = {"bbox": [x, y, 44, 35], "segmentation": [[x, y, x + 44, y + 9, x + 7, y + 35]]}
            objects.append(
                {"id": len(objects), "image_id": index, "category_id": 1 + place, "iscrowd": 0, **shape}
            )
    content = {"images": images, "annotations": objects, "categories": [{"id": n} for n in range(1, 5)]}
    write(folder / "annotations/instances_val2017.json", json.dumps(content))


@pytest.fixture(scope="package")
def root(tmp_path_factory):
    """A few images in each layout that a pipeline reads."""
    root = tmp_path_factory.mktemp("data")
    for index in range(8):
        save(scene(index), root / f"photos/{index % 3}/{index}.jpg")
    for index, mode in enumerate(["RGB", "P", "L", "RGBA", "1", "CMYK"]):
        save(scene(index).convert(mode), root / f"modes/{mode}.{'jpg' if mode == 'CMYK' else 'png'}")
    write_mnist(root)
    write_voc(root / "VOCdevkit/VOC2012")
    write_coco(root / "coco")
    with pytest.MonkeyPatch.context() as patch:
        for name, checksums in write_cifar(root, torchvision.datasets.CIFAR10).items():
            for library in (torchvision, datarax_compat):
                patch.setattr(library.datasets.CIFAR10, name, checksums)
        yield root
