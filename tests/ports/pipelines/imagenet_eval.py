"""In the manner of the evaluation half of PyTorch's ImageNet example."""

from torch.utils.data import DataLoader, Subset
from torchvision import datasets, transforms


def loader(root, workers, batch_size=3, first=2):
    steps = [
        transforms.Resize(256),
        transforms.CenterCrop(224),
        transforms.ToTensor(),
        transforms.Normalize(mean=[0.485, 0.456, 0.406], std=[0.229, 0.224, 0.225]),
    ]
    photos = datasets.ImageFolder(root / "photos", transforms.Compose(steps))
    return DataLoader(Subset(photos, range(first, len(photos))), batch_size, num_workers=workers)
