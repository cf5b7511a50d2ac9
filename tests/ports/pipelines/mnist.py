"""In the manner of PyTorch's MNIST example."""

import torch
from torchvision import datasets, transforms


def loader(root, workers):
    digits = datasets.MNIST(
        root,
        transform=transforms.Compose([transforms.ToTensor(), transforms.Normalize((0.1307,), (0.3081,))]),
    )
    wanted = digits.targets != 6
    digits.data, digits.targets = digits.data[wanted], digits.targets[wanted]
    batches = torch.utils.data.DataLoader(
        digits, batch_size=3, shuffle=True, num_workers=workers, pin_memory=True
    )
    assert len(batches.dataset) == wanted.sum().item() < len(wanted)
    return batches
