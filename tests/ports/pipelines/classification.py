"""In the manner of torchvision's classification reference: a policy, erasing, and mixing at collate."""

import torch
import torchvision
from torch.utils.data.dataloader import default_collate
from torchvision.transforms import v2
from torchvision.transforms.functional import InterpolationMode


def loader(root, workers, policy, version):
    T = {"v1": torchvision.transforms, "v2": v2}[version]
    steps = [
        T.RandomResizedCrop(40, interpolation=InterpolationMode.BILINEAR, antialias=True),
        T.RandomHorizontalFlip(0.5),
        getattr(T, policy)(interpolation=InterpolationMode.BILINEAR),
        T.PILToTensor(),
        T.ConvertImageDtype(torch.float),
        T.Normalize(mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225)),
        T.RandomErasing(p=0.5),
    ]
    photos = torchvision.datasets.ImageFolder(root / "photos", T.Compose(steps))
    count = len(photos.classes)
    mix = v2.RandomChoice([v2.MixUp(alpha=0.2, num_classes=count), v2.CutMix(alpha=1.0, num_classes=count)])

    def collate(samples):
        return mix(*default_collate(samples))

    sampler = torch.utils.data.RandomSampler(photos)
    return torch.utils.data.DataLoader(
        photos, 4, sampler=sampler, num_workers=workers, collate_fn=collate, persistent_workers=workers > 0
    )
