"""In the manner of torchvision's detection reference: v2 on COCO, with ragged targets."""

import torch
from torchvision import datasets, tv_tensors
from torchvision.transforms import v2


def loader(root, workers):
    augment = v2.Compose(
        [
            v2.ToImage(),
            v2.RandomPhotometricDistort(),
            v2.RandomZoomOut(fill={tv_tensors.Image: (123, 117, 104), "others": 0}, side_range=(1.0, 2.0)),
            v2.RandomIoUCrop(),
            v2.RandomHorizontalFlip(),
            v2.SanitizeBoundingBoxes(),
            v2.ToDtype(torch.float, scale=True),
        ]
    )
    coco = datasets.CocoDetection(
        root / "coco/val2017", root / "coco/annotations/instances_val2017.json", transforms=augment
    )
    annotated = [index for index, name in enumerate(coco.ids) if coco.coco.getAnnIds(imgIds=name)]
    coco = datasets.wrap_dataset_for_transforms_v2(coco, target_keys=["boxes", "labels", "masks", "image_id"])
    return torch.utils.data.DataLoader(
        torch.utils.data.Subset(coco, annotated),
        batch_size=2,
        shuffle=True,
        num_workers=workers,
        collate_fn=lambda batch: tuple(zip(*batch, strict=True)),
    )
