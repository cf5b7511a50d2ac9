"""Untidy and damaged image files, on each way that a sample can take from an `ImageFolder` to a batch.

Archives, downloads and pickles that run code are in tests/compat/datasets.
"""

import io
import struct
import warnings

import numpy as np
import pytest
import torchvision
from PIL import Image, ImageFile

import datarax_compat
from datarax_compat import DataLoader, datasets, tv_tensors
from datarax_compat import transforms as T
from datarax_compat.transforms import v2
from native.host import _decode
from tests.compat.datasets.files import write
from tests.images import photo, to_pil

PHOTO = to_pil(photo(40, 56))


class OwnCode(datasets.ImageFolder):
    def __getitem__(self, index):
        return super().__getitem__(index)


def one_by_one(dataset):
    return ((dataset[index][0][None], [dataset[index][1]]) for index in range(len(dataset)))


WAYS = {
    "dataset": lambda root, transform: one_by_one(datasets.ImageFolder(root, transform)),
    "whole batches": lambda root, transform: DataLoader(datasets.ImageFolder(root, transform)),
    "own code": lambda root, transform: DataLoader(OwnCode(root, transform)),
    "workers": lambda root, transform: DataLoader(datasets.ImageFolder(root, transform, int), num_workers=2),
}
IN_PROCESS = ["dataset", "whole batches", "own code"]
each_way = pytest.mark.parametrize("way", WAYS)


def load(way, root, transform=None):
    batches = WAYS[way](root, transform or T.PILToTensor())
    return [(np.asarray(images[0]), int(labels[0])) for images, labels in batches]


def encoded(image=PHOTO, format="JPEG", **options):
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def assert_torchvisions(samples, root, transform=None):
    reference = torchvision.datasets.ImageFolder(root, transform or torchvision.transforms.PILToTensor())
    for (image, label), (expected, target) in zip(samples, reference, strict=True):
        np.testing.assert_array_equal(image, expected.numpy(), strict=True)
        assert label == target


@pytest.fixture
def root(tmp_path):
    """Two good samples, between which `a/2.jpg` would be sample 1."""
    write(tmp_path / "a/1.jpg", encoded())
    write(tmp_path / "b/1.jpg", encoded(quality=30))
    return tmp_path


def turned():
    exif = Image.Exif()
    exif[0x0112] = 6
    return encoded(exif=exif)


@each_way
def test_odd_files_give_torchvisions_pixels(root, way):
    jpeg = encoded()
    tables = jpeg.index(b"\xff\xdb")
    files = {
        "cmyk.jpg": encoded(PHOTO.convert("CMYK")),
        "grey.jpg": encoded(PHOTO.convert("L")),
        "progressive.jpg": encoded(progressive=True),
        "png.jpg": encoded(format="PNG"),
        "gif.jpg": encoded(format="GIF"),
        "X.JPG": jpeg,
        "a café 写真.jpeg": encoded(quality=10),
        "stray bytes inside.jpg": jpeg[:tables] + b"\0\1\2" + jpeg[tables:],
        "stray bytes before the end.jpg": jpeg[:-2] + b"\1" * 40 + jpeg[-2:],
        "stray bytes after.jpg": jpeg + b"trailer",
        "turned.jpg": turned(),
    }
    for name, content in files.items():
        write(root / "a" / name, content)
    (root / "b/link.jpg").symlink_to(root / "a/grey.jpg")
    (root / "c").symlink_to(root / "b")
    samples = load(way, root)
    assert [image.shape for image, _ in samples] == [(3, 40, 56)] * (len(files) + 5)
    assert_torchvisions(samples, root)


def test_orientation_is_applied_on_request(tmp_path):
    path = write(tmp_path / "a.jpg", turned())
    stored, upright = (
        datarax_compat.io.decode_image(path, apply_exif_orientation=on) for on in (False, True)
    )
    np.testing.assert_array_equal(upright, np.rot90(np.asarray(stored), -1, (1, 2)))


@pytest.mark.filterwarnings("ignore:.*(clips them|Transparency)")
@pytest.mark.parametrize(("name", "side"), [("pngsuite", 40), ("exif", 1800)])
@pytest.mark.parametrize("way", IN_PROCESS)
def test_every_real_file_gives_torchvisions_pixels(real_data, tmp_path, way, name, side):
    (tmp_path / name).symlink_to((real_data / name).resolve())
    # Padding to one size keeps every pixel, and needs one compile.
    ours, theirs = (t.Compose([t.CenterCrop(side), t.PILToTensor()]) for t in (T, torchvision.transforms))
    assert_torchvisions(load(way, tmp_path, ours), tmp_path, theirs)


def claiming(side):
    jpeg = encoded()
    size = jpeg.index(b"\xff\xc0") + 5
    return jpeg[:size] + struct.pack(">HH", side, side) + jpeg[size + 4 :]


DAMAGED = {
    "half": (encoded()[:900], OSError, "LOAD_TRUNCATED_IMAGES"),
    "empty": (b"", OSError, "empty"),
    "huge": (claiming(60_000), Image.DecompressionBombError, "MAX_IMAGE_PIXELS"),
}


@each_way
@pytest.mark.parametrize("kind", DAMAGED)
def test_a_damaged_file_is_named_with_its_index(root, way, kind):
    content, error, message = DAMAGED[kind]
    path = write(root / "a/2.jpg", content)
    with pytest.raises(error, match=message) as caught:
        load(way, root)
    assert str(path) in str(caught.value)
    assert way == "dataset" or "sample 1" in str(caught.value)


@each_way
def test_a_file_deleted_in_an_epoch_is_named_with_its_index(root, way):
    paths = [write(root / f"c/{number:03}.jpg", encoded()) for number in range(60)]
    batches = iter(WAYS[way](root, T.PILToTensor()))
    next(batches)
    paths[-1].unlink()
    with pytest.raises(FileNotFoundError, match=r"059\.jpg") as caught:
        list(batches)
    assert way == "dataset" or "sample 61" in str(caught.value)


@each_way
def test_half_a_jpeg_loads_when_pillow_is_told_to(root, way, monkeypatch):
    write(root / "a/2.jpg", DAMAGED["half"][0])
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    assert_torchvisions(load(way, root), root)


@each_way
def test_the_pixel_limit_can_be_set(root, way, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1000)
    with pytest.raises(Image.DecompressionBombError, match="now 1000"):
        load(way, root)


def test_an_animations_frames_count_towards_a_limit_that_can_be_set(tmp_path, monkeypatch):
    frames = [Image.new("L", (10, 10), level) for level in range(12)]
    path = write(tmp_path / "a.gif", encoded(frames[0], "GIF", save_all=True, append_images=frames[1:]))
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 119)
    with pytest.raises(RuntimeError, match=r"a\.gif.*12 frames.*MAX_IMAGE_PIXELS"):
        datarax_compat.io.decode_image(path)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 120)
    assert datarax_compat.io.decode_image(path).shape == (12, 3, 10, 10)


@each_way
def test_junk_is_skipped_with_one_warning_and_shifts_no_label(root, way):
    for name in ("a/._1.jpg", ".ipynb_checkpoints/1.jpg", "__MACOSX/a/._1.jpg"):
        write(root / name, b"\0\5\x16\7")
    with pytest.warns(UserWarning, match="Skipped") as caught:
        assert [label for _, label in load(way, root)] == [0, 1]
    assert len(caught) == 1


@pytest.fixture
def deep(tmp_path):
    for name in "12":
        write(tmp_path / f"a/{name}.png", encoded(Image.fromarray(np.full((4, 4), 40000, np.uint16)), "PNG"))
    return tmp_path


@pytest.mark.parametrize("way", IN_PROCESS)
def test_clipping_16_bits_to_rgb_warns_once(deep, way, monkeypatch):
    monkeypatch.setattr(_decode, "_clip_warning", _decode.threading.Lock())
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert all((image == 255).all() for image, _ in load(way, deep))
    assert ["40000" in str(warning.message) for warning in caught] == [True]


@pytest.mark.parametrize("transform", [T.ToTensor(), T.PILToTensor(), v2.ToImage(), v2.ToTensor()], ids=repr)
def test_16_bits_never_wrap(deep, transform):
    dataset = datasets.ImageFolder(deep, transform, loader=Image.open)
    images, _ = next(iter(DataLoader(dataset, 2)))
    assert np.unique(images).tolist() == np.unique(dataset[0][0]).tolist() == [40000]


def geometric_steps(T, **options):
    return [
        T.RandomResizedCrop(30),
        T.Resize(50),
        T.Pad(3),
        T.Pad(3, padding_mode="reflect"),
        T.RandomCrop(44, 4),
        T.CenterCrop(60),
        T.RandomHorizontalFlip(1),
        T.RandomVerticalFlip(1),
        T.RandomRotation(40, **options),
        T.RandomAffine(20, shear=10, **options),
        T.RandomPerspective(p=1),
        T.ElasticTransform(),
    ]


@pytest.mark.parametrize("version", ["v1 palette", "v2 palette", "v2 Mask"])
def test_a_palette_mask_keeps_its_indices_through_every_geometric_step(tmp_path, version):
    indices = np.random.default_rng(0).choice(np.uint8([0, 15, 255]), (40, 56))
    mask = Image.fromarray(indices)
    mask.putpalette([value * 37 % 256 for value in range(768)])
    write(tmp_path / "a/1.png", encoded(mask, "PNG"))
    library = T if version == "v1 palette" else v2
    datarax_compat.manual_seed(0)
    for step in geometric_steps(library, interpolation=T.InterpolationMode.BILINEAR):
        steps = [tv_tensors.Mask, step] if version == "v2 Mask" else [step, library.PILToTensor()]
        dataset = datasets.ImageFolder(tmp_path, library.Compose(steps), loader=Image.open)
        for result in (dataset[0][0], next(iter(DataLoader(dataset)))[0]):
            assert np.unique(result).tolist() == [0, 15, 255], step
