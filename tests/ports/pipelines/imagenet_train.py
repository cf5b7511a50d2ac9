"""In the manner of the training half of PyTorch's ImageNet example."""

import torchvision.datasets as datasets
import torchvision.transforms as transforms
from torch.utils.data import DataLoader
from torch.utils.data.distributed import DistributedSampler


def loader(root, workers):
    steps = [
        transforms.RandomResizedCrop(224),
        transforms.RandomHorizontalFlip(),
        transforms.ToTensor(),
        transforms.Normalize(mean=[0.485, 0.456, 0.406], std=[0.229, 0.224, 0.225]),
    ]
    photos = datasets.ImageFolder(root / "photos", transforms.Compose(steps))
    sampler = DistributedSampler(photos, num_replicas=2, rank=1)
    return DataLoader(photos, batch_size=2, sampler=sampler, num_workers=workers)


def begin_epoch(loader, epoch):
    loader.sampler.set_epoch(epoch)
