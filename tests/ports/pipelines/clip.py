"""In the manner of CLIP: images are resized in their own mode, and only then become RGB."""

from PIL import Image
from torch.utils.data import DataLoader, Dataset
from torchvision.datasets.folder import IMG_EXTENSIONS
from torchvision.transforms import CenterCrop, Compose, InterpolationMode, Normalize, Resize, ToTensor


def to_rgb(image):
    return image.convert("RGB")


class Captioned(Dataset):
    def __init__(self, folder, prepare):
        self.paths = sorted(path for path in folder.iterdir() if path.suffix in IMG_EXTENSIONS)
        self.prepare = prepare

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        return self.prepare(Image.open(self.paths[index])), f"a photo in {self.paths[index].stem}"


def loader(root, workers):
    prepare = Compose(
        [
            Resize(40, interpolation=InterpolationMode.BICUBIC),
            CenterCrop(40),
            to_rgb,
            ToTensor(),
            Normalize((0.481, 0.458, 0.408), (0.269, 0.261, 0.276)),
        ]
    )
    return DataLoader(Captioned(root / "modes", prepare), batch_size=3, num_workers=workers)
