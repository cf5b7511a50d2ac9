"""In the manner of DETR: its own paired transforms, a dataset subclass, and batches padded with a mask."""

import random

import torch
import torch.utils.data
import torchvision
import torchvision.transforms as T
import torchvision.transforms.functional as F
from torchvision.ops import box_iou


class Rescale(torch.nn.Module):
    def __init__(self, sides):
        super().__init__()
        self.sides = sides

    def forward(self, image, target):
        resized = F.resize(image, random.choice(self.sides), max_size=90)
        factors = [new / old for new, old in zip(resized.size, image.size, strict=True)]
        return resized, {**target, "boxes": target["boxes"] * torch.as_tensor(factors * 2)}


def crop_and_rescale(image, target):
    image, target = Rescale([40, 50])(image, target)
    top, left, height, width = T.RandomCrop.get_params(image, [random.randint(24, 36) for _ in range(2)])
    shifted = target["boxes"] - torch.as_tensor([left, top, left, top])
    corners = torch.min(shifted.reshape(-1, 2, 2), torch.as_tensor([width, height], dtype=torch.float32))
    boxes = corners.clamp(min=0).flatten(1)
    keep = box_iou(boxes, shifted).max(dim=1).values > 0.1
    target = {**target, "boxes": boxes[keep], "labels": target["labels"][keep]}
    return Rescale([48, 56])(F.crop(image, top, left, height, width), target)


class RandomSelect:
    def __init__(self, *options):
        self.options = options

    def __call__(self, image, target):
        return random.choice(self.options)(image, target)


class Coco(torchvision.datasets.CocoDetection):
    def __init__(self, folder, annotations, augment):
        super().__init__(folder, annotations)
        self.augment = augment

    def __getitem__(self, index):
        image, objects = super().__getitem__(index)
        boxes = torch.as_tensor([each["bbox"] for each in objects], dtype=torch.float32).reshape(-1, 4)
        boxes[:, 2:] += boxes[:, :2]
        boxes[:, 0::2].clamp_(min=0, max=image.width)
        boxes[:, 1::2].clamp_(min=0, max=image.height)
        labels = torch.tensor([each["category_id"] for each in objects], dtype=torch.int64)
        image, target = self.augment(
            image, {"boxes": boxes, "labels": labels, "id": torch.tensor([self.ids[index]])}
        )
        left, top, right, bottom = target["boxes"].unbind(-1)
        centred = torch.stack([(left + right) / 2, (top + bottom) / 2, right - left, bottom - top], dim=-1)
        target["boxes"] = centred / torch.tensor(image.size * 2, dtype=torch.float32)
        return F.normalize(F.to_tensor(image), [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]), target


class Padded:
    def __init__(self, images):
        height, width = (max(image.shape[axis] for image in images) for axis in (1, 2))
        self.pixels = torch.zeros(
            (len(images), 3, height, width), dtype=images[0].dtype, device=images[0].device
        )
        self.is_padding = torch.ones((len(images), height, width), dtype=torch.bool)
        for image, pixels, is_padding in zip(images, self.pixels, self.is_padding, strict=True):
            pixels[:, : image.shape[1], : image.shape[2]].copy_(image)
            is_padding[: image.shape[1], : image.shape[2]] = False


def collate(samples):
    images, targets = zip(*samples, strict=True)
    return Padded(images), targets


def loader(root, workers):
    augment = RandomSelect(Rescale([48, 56, 64]), crop_and_rescale)
    coco = Coco(root / "coco/val2017", root / "coco/annotations/instances_val2017.json", augment)
    batches = torch.utils.data.BatchSampler(torch.utils.data.RandomSampler(coco), 2, drop_last=True)
    return torch.utils.data.DataLoader(coco, batch_sampler=batches, collate_fn=collate, num_workers=workers)
