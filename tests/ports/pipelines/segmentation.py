"""In the manner of torchvision's segmentation reference: the project's own steps move image and mask."""

import random

import numpy as np
import torch
import torchvision
from torchvision import transforms as T
from torchvision.transforms import functional as F

CROP, IGNORED = 48, 255


def augment(image, mask):
    side = random.randint(30, 80)
    image = F.resize(image, side, antialias=True)
    mask = F.resize(mask, side, interpolation=T.InterpolationMode.NEAREST)
    if random.random() < 0.5:
        image, mask = F.hflip(image), F.hflip(mask)
    shortfall = (0, 0, *(max(CROP - length, 0) for length in image.size))
    image, mask = F.pad(image, shortfall, fill=0), F.pad(mask, shortfall, fill=IGNORED)
    # A drawn width leaves the collate function something to pad.
    window = T.RandomCrop.get_params(image, (CROP, random.randint(CROP - 8, CROP)))
    image = F.convert_image_dtype(F.pil_to_tensor(F.crop(image, *window)), torch.float)
    mask = torch.as_tensor(np.array(F.crop(mask, *window)), dtype=torch.int64)
    return F.normalize(image, mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225)), mask


def padded(tensors, fill):
    largest = tuple(map(max, zip(*(tensor.shape for tensor in tensors), strict=True)))
    batch = tensors[0].new(len(tensors), *largest).fill_(fill)
    for row, tensor in zip(batch, tensors, strict=True):
        row[..., : tensor.shape[-2], : tensor.shape[-1]].copy_(tensor)
    return batch


def collate(samples):
    images, masks = zip(*samples, strict=True)
    return padded(images, 0), padded(masks, IGNORED)


def loader(root, workers):
    voc = torchvision.datasets.VOCSegmentation(root, image_set="train", transforms=augment)
    return torch.utils.data.DataLoader(voc, 2, shuffle=True, num_workers=workers, collate_fn=collate)
