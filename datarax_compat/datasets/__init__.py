"""torchvision's datasets, read from the same files."""

from datarax_compat.datasets import utils
from datarax_compat.datasets.cifar import CIFAR10, CIFAR100
from datarax_compat.datasets.folder import DatasetFolder, ImageFolder
from datarax_compat.datasets.mnist import KMNIST, MNIST, FashionMNIST
from datarax_compat.datasets.vision import VisionDataset

__all__ = [
    "CIFAR10",
    "CIFAR100",
    "KMNIST",
    "MNIST",
    "DatasetFolder",
    "FashionMNIST",
    "ImageFolder",
    "VisionDataset",
    "utils",
]
