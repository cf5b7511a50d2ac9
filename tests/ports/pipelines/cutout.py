"""In the manner of Cutout: the chain grows after it is made, and ends in the project's own step."""

import numpy as np
import torch
from torchvision import datasets, transforms


class Cutout:
    def __init__(self, side):
        self.reach = side // 2

    def __call__(self, image):
        keep = np.ones((image.size(1), image.size(2)), np.float32)
        row, column = (np.random.randint(side) for side in keep.shape)
        keep[
            max(row - self.reach, 0) : row + self.reach, max(column - self.reach, 0) : column + self.reach
        ] = 0
        return image * torch.from_numpy(keep).expand_as(image)


def loader(root, workers):
    chain = transforms.Compose([])
    images = datasets.CIFAR10(root=root, train=True, transform=chain)
    chain.transforms.append(transforms.RandomCrop(32, padding=4))
    chain.transforms += [transforms.RandomHorizontalFlip(), transforms.ToTensor()]
    chain.transforms.append(transforms.Normalize([0.49, 0.48, 0.45], [0.25, 0.24, 0.26]))
    chain.transforms.append(Cutout(16))
    return torch.utils.data.DataLoader(dataset=images, batch_size=5, shuffle=True, num_workers=workers)
