"""Albumentations and DALI on the workloads with boxes and masks, with the nearest steps that each has."""

import random
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from benchmarks.loaders.dense import BATCH_SIZES, MEAN, STD, Samples
from benchmarks.loaders.sides import Epochs, loader_of

ALBUMENTATIONS = ["coco-boxes", "coco-instances", "segmentation"]
DALI = ["coco-boxes", "segmentation"]


def _albumentations_steps(name: str, A: Any) -> list[Any]:
    if name == "segmentation":
        return [A.SmallestMaxSize(list(range(260, 1040))), A.RandomCrop(480, 480, True, fill_mask=255)]
    if name == "coco-instances":
        return [A.LongestMaxSize(list(range(64, 1280))), A.RandomCrop(640, 640, True)]
    # Each of the four sides grows by up to one and a half times the image's.
    zoom_out = A.CropAndPad(percent=(0, 1.5), keep_size=False, p=0.5)
    colours = [A.ColorJitter(0.125, 0.5, 0.5, 0.05, p=0.5), A.ChannelShuffle(p=0.5)]
    return [*colours, zoom_out, A.RandomResizedCrop((640, 640), (0.09, 1), (0.5, 2))]


def albumentations(name: str, folder: Path, workers: int) -> Any:
    import albumentations as A
    import cv2
    import torch
    from albumentations.pytorch import ToTensorV2
    from pycocotools.coco import COCO

    cv2.setNumThreads(0)
    coco, has_boxes = COCO(folder / "coco.json"), name != "segmentation"
    boxes = A.BboxParams("coco", ["kept"], clip=True, filter_invalid_bboxes=True) if has_boxes else None
    chain = A.Compose(
        [*_albumentations_steps(name, A), A.HorizontalFlip(), A.Normalize(MEAN, STD), ToTensorV2()], boxes
    )

    def load(photo: dict[str, Any]) -> Any:
        path, objects = folder / "coco" / photo["file_name"], coco.imgToAnns[photo["id"]]
        image: Any = cv2.imread(str(path), cv2.IMREAD_COLOR_RGB)
        if not has_boxes:
            return tuple(chain(image=image, mask=np.array(Image.open(path.with_suffix(".png")))).values())
        masks = {"masks": np.stack(list(map(coco.annToMask, objects)))} if name == "coco-instances" else {}
        made = chain(
            image=image, bboxes=[each["bbox"] for each in objects], kept=list(range(len(objects))), **masks
        )
        kept = torch.tensor(made["kept"], dtype=torch.int64)
        return made["image"], [torch.tensor(made["bboxes"]), kept, *(made[key][kept] for key in masks)]

    def collate(samples: list[Any]) -> Any:
        return torch.stack([image for image, _ in samples]), [target for _, target in samples]

    dataset = Samples(list(coco.imgs.values()), load)
    return loader_of(torch.utils.data, dataset, name, workers, collate_fn=collate if has_boxes else None)


def dali(name: str, folder: Path, workers: int) -> Any:
    """On the CPU, which has no paste, so the zoom out is a slice that pads."""
    from nvidia.dali import fn, pipeline_def, types

    mean, std = ([255 * value for value in values] for values in (MEAN, STD))
    photos = sorted(map(str, (folder / "coco").glob("*.jpg")))
    random.shuffle(photos)

    def segmentation() -> Any:
        images = fn.decoders.image(fn.readers.file(files=photos)[0], output_type=types.RGB)
        masks = fn.readers.file(files=[path.removesuffix("jpg") + "png" for path in photos])[0]
        side, flip = fn.random.uniform(range=(260, 1040)), fn.random.coin_flip()
        window = {"crop": (480, 480), "out_of_bounds_policy": "pad", "mirror": flip}
        window |= {name: fn.random.uniform(range=(0, 1)) for name in ("crop_pos_x", "crop_pos_y")}
        masks = fn.resize(
            fn.decoders.image(masks, output_type=types.GRAY), resize_shorter=side, interp_type=types.INTERP_NN
        )
        return (
            fn.crop_mirror_normalize(fn.resize(images, resize_shorter=side), mean=mean, std=std, **window),
            fn.crop_mirror_normalize(masks, dtype=types.UINT8, fill_values=255, **window),
        )

    def detection() -> Any:
        files, boxes, labels = fn.readers.coco(
            file_root=str(folder / "coco"), annotations_file=str(folder / "coco.json"), ltrb=True, ratio=True
        )
        factors = {
            name: fn.random.uniform(range=(0.5, 1.5)) for name in ("brightness", "contrast", "saturation")
        }
        images = fn.color_twist(
            fn.decoders.image(files, output_type=types.RGB), hue=fn.random.uniform(range=(-18, 18)), **factors
        )
        zoom, flip = 1 + fn.random.uniform(range=(0, 3)) * fn.random.coin_flip(), fn.random.coin_flip()
        place = fn.random.uniform(range=(0, 1), shape=2)
        boxes = fn.bbox_paste(boxes, ratio=zoom, paste_x=place[0], paste_y=place[1], ltrb=True)
        corner, size, boxes, labels = fn.random_bbox_crop(
            boxes,
            labels,
            thresholds=[0, 0.1, 0.3, 0.5, 0.7, 0.9],
            scaling=[0.3, 1],
            aspect_ratio=[0.5, 2],
            bbox_layout="xyXY",
            num_attempts=40,
        )
        images = fn.slice(images, corner * zoom - place * (zoom - 1), size * zoom, out_of_bounds_policy="pad")
        images = fn.crop_mirror_normalize(fn.resize(images, size=(640, 640)), mean=mean, std=std, mirror=flip)
        return images, fn.bb_flip(boxes, ltrb=True, horizontal=flip), labels

    size, define = BATCH_SIZES[name], segmentation if name == "segmentation" else detection
    (pipeline := pipeline_def(define)(batch_size=size, num_threads=max(workers, 1), device_id=None)).build()
    return Epochs(lambda: (pipeline.run() for _ in range(len(photos) // size)))
