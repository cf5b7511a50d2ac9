import json

import numpy as np
import pytest
from PIL import Image

import datarax_compat
from tests.images import photo


@pytest.fixture(scope="session")
def project(tmp_path_factory):
    """The files that the guides open: 12 photos in two classes, and 4 with boxes and masks."""
    root = tmp_path_factory.mktemp("project")
    for folder in ("photos/cat", "photos/dog", "coco/images", "coco/masks"):
        (root / folder).mkdir(parents=True)
    coco = {"images": [], "annotations": [], "categories": [{"id": id} for id in range(1, 5)]}
    for index in range(12):
        height, width = 64 + 2 * index, 90 - index
        # No pixel is black, so that a hole cut in an image shows.
        image = Image.fromarray(np.roll(photo(height, width), 7 * index, axis=1).clip(40))
        image.save(root / "photos" / ("cat" if index < 7 else "dog") / f"{index}.jpg", quality=95)
        if index < 4:
            image.save(root / "coco" / "images" / f"{index}.jpg")
            coco["images"].append({"id": index, "file_name": f"{index}.jpg"})
            mask = np.zeros((height, width), np.uint8)
            for box in range(index + 1):
                x, y = 8 + 12 * box, 10 + 5 * box
                mask[y : y + 30, x : x + 25] = box + 1
                fields = {"image_id": index, "category_id": box + 1, "bbox": [x + 0.5, y, 25, 30]}
                coco["annotations"].append({"id": len(coco["annotations"]), **fields})
            Image.fromarray(mask).save(root / "coco" / "masks" / f"{index}.png")
    (root / "coco" / "instances.json").write_text(json.dumps(coco))
    return root


@pytest.fixture(autouse=True)
def in_the_project(project, monkeypatch):
    monkeypatch.chdir(project)
    yield
    datarax_compat.manual_seed(0)
