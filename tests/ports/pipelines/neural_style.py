"""In the manner of fast neural style: one transform serves the loader and the style image."""

import torch
from torchvision import datasets, transforms
from torchvision.datasets.folder import default_loader


def loader(root, workers):
    prepare = transforms.Compose(
        [
            transforms.Resize(32),
            transforms.CenterCrop(32),
            transforms.ToTensor(),
            transforms.Lambda(lambda x: x.mul(255)),
        ]
    )
    photos = datasets.ImageFolder(root / "photos", prepare)
    style = prepare(default_loader(photos.imgs[0][0])).repeat(4, 1, 1, 1)

    def with_style(samples):
        content, _ = torch.utils.data.default_collate(samples)
        return content, style[: len(content)]

    return torch.utils.data.DataLoader(photos, batch_size=4, num_workers=workers, collate_fn=with_style)
