"""Tensors, masks and videos wait as PIL images do. `PROGRAMS=2000` tries more random programs."""

import json
import os
import random
import tracemalloc

import jax
import numpy as np
import pytest
import torchvision
from PIL import Image
from pycocotools import mask as coco_mask

import datarax_compat
from datarax_compat import datasets, io, tv_tensors
from datarax_compat._tensor import pending_of
from datarax_compat.transforms import v2
from datarax_compat.utils.data import DataLoader
from datarax_compat.utils.data._loader.workers.ipc import Mailbox
from native import host
from native.host import _jpeg
from native.host._pending import outlines
from native.host._pending.steps import Frame
from tests.compat.data.programs import MEAN, OURS, STD, THEIRS
from tests.images import noise, photo

pytestmark = [
    pytest.mark.filterwarnings("ignore:.*(fork|worker processes|__array__|TorchCodec)"),
    pytest.mark.skipif(not host.warm_up(), reason="without the kernels, no file is pending"),
]
SEEDS = range(int(os.environ.get("PROGRAMS", "30")))
SIZE = 139, 171


def segmentations(seed):
    """Polygons that may leave the image or have no area, runs, and compressed runs."""
    rng = np.random.default_rng(seed)
    polygons = [
        [
            (rng.uniform(-20, 170, 2) + rng.normal(0, reach, (rng.integers(3, 9), 2))).ravel().tolist()
            for _ in range(parts)
        ]
        for reach, parts in ((0.1, 1), (15, 1), (40, 2), (200, 1))
    ]
    ends = np.sort(rng.integers(0, SIZE[0] * SIZE[1], rng.integers(0, 9)))
    runs = {"size": list(SIZE), "counts": np.diff([0, *ends, SIZE[0] * SIZE[1]]).tolist()}
    speckled = coco_mask.encode(np.asfortranarray(rng.random(SIZE) < 0.4, np.uint8))
    return [*polygons, runs, {"size": list(SIZE), "counts": speckled["counts"].decode()}][: 1 + seed % 6]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder, objects = tmp_path_factory.mktemp("coco"), []
    for index in range(6):
        pixels = np.roll(photo(*SIZE), 20 * index, 1) // 4 * 3 + noise(*SIZE, seed=index) // 4
        Image.fromarray(pixels).convert("L" if index == 2 else "RGB").save(folder / f"{index}.jpg")
        for place, shape in enumerate(segmentations(index)):
            box = [25.0 * place, 20.0 * place, 30, 30]
            objects.append(
                {
                    "id": len(objects),
                    "image_id": index,
                    "category_id": place,
                    "bbox": box,
                    "segmentation": shape,
                }
            )
    images = [{"id": index, "file_name": f"{index}.jpg"} for index in range(6)]
    (folder / "coco.json").write_text(json.dumps({"images": images, "annotations": objects}))
    yield folder
    datarax_compat.manual_seed(0)


def mode_of(s, r, *names):
    return s.T.InterpolationMode(r.choice(names))


def own_slices(s, r):
    class Slices(s.v2.Transform):
        def transform(self, inpt, params):
            if isinstance(inpt, Image.Image | s.tv.BoundingBoxes):
                return s.F2.crop(inpt, 2, 1, *(side - 5 for side in s.F2.get_size(inpt)))
            return s.tv.wrap(inpt[..., 2:-3, 1:-4], like=inpt)

    return Slices()


def gamma(s, r):
    class Gamma(s.v2.Transform):
        def transform(self, inpt, params):
            return inpt if isinstance(inpt, s.tv.Mask | s.tv.BoundingBoxes) else s.F2.adjust_gamma(inpt, 1.3)

    return Gamma()


MOVES = [
    lambda s, r: s.v2.RandomHorizontalFlip(),
    lambda s, r: s.v2.RandomVerticalFlip(),
    lambda s, r: s.v2.RandomCrop(
        r.randint(70, 220), pad_if_needed=True, fill={s.tv.Mask: r.choice([0, 255]), "others": 1}
    ),
    lambda s, r: s.v2.CenterCrop((r.randint(70, 200), r.randint(70, 200))),
    lambda s, r: s.v2.RandomZoomOut({s.tv.Mask: r.choice([0, 9]), "others": r.choice([0, 1])}, (1, 3), 0.8),
    lambda s, r: s.v2.Pad([r.randint(-9, 9) for _ in range(4)]),
    own_slices,
]
RESIZES = [
    lambda s, r: s.v2.RandomResize(70, 260, mode_of(s, r, "bilinear", "bicubic", "nearest", "nearest-exact")),
    lambda s, r: s.v2.ScaleJitter((200, 200), (0.5, 1.5), antialias=True),
    lambda s, r: s.v2.RandomResizedCrop(
        r.randint(70, 200), interpolation=mode_of(s, r, "bilinear", "bicubic")
    ),
]
CHANGES = [
    lambda s, r: s.v2.ColorJitter(0.4, 0.4, 0.4, 0.1),
    lambda s, r: s.v2.RandomPhotometricDistort(),
    lambda s, r: s.v2.RandomGrayscale(0.5),
    lambda s, r: s.v2.GaussianBlur((3, 9)),
]
OF_TENSORS = [
    lambda s, r: s.v2.Resize(r.randint(70, 200), mode_of(s, r, "bilinear", "bicubic"), antialias=False),
    lambda s, r: s.v2.RandomRotation(20, mode_of(s, r, "nearest", "bilinear"), fill=r.choice([0, 1])),
    lambda s, r: s.v2.RandomPerspective(0.2),
]
OF_ANY = [
    lambda s, r: s.v2.RandomRotation(
        (r.choice([5, 90]), 90), expand=r.random() < 0.5, fill={s.tv.Mask: r.choice([0, 255]), "others": 1}
    ),
    lambda s, r: s.v2.RandomAffine(15, (0.1, 0.1), (0.8, 1.2), 5, mode_of(s, r, "nearest", "bilinear")),
    lambda s, r: s.v2.RandomPerspective(0.2, 1),
    lambda s, r: s.v2.Compose([s.v2.Grayscale(), s.v2.RGB()]),
    gamma,
]
OF_PIXELS = [lambda s, r: s.v2.Pad((3, 11), padding_mode=r.choice(["edge", "reflect", "symmetric"]))]


MASK_FORMS = [
    lambda levels: levels.transpose(2, 0, 1),
    lambda levels: levels[..., 0],
    lambda levels: levels[..., 0].astype(np.int64),
]
MASK_ENDS = [
    lambda mask: mask,
    lambda mask: mask.squeeze(0).long(),
    lambda mask: mask.squeeze()[None][0][1:, :-2] * 2 - 1,
    lambda mask: mask.squeeze().unsqueeze(0).contiguous(),
]


class Program:
    """A dataset of photos with COCO's masks and boxes, of tensors with a mask, or of videos."""

    def __init__(self, seed, s, root):
        r = random.Random(seed)
        self.s, self.root, self.workers = s, root, r.choice([0, 0, 0, 1])
        self.kind, floats = r.choice(["coco", "coco", "tensor", "video"]), s.v2.ToDtype(s.torch.float32, True)
        first = r.choice([[], [s.v2.ToImage()], [s.v2.ToImage(), floats]][self.kind != "coco" :])
        tables = [
            MOVES,
            MOVES,
            RESIZES,
            CHANGES,
            OF_ANY,
            *[OF_TENSORS] * bool(first),
            *[OF_PIXELS] * (self.kind != "coco"),
        ]
        chosen = r.choices(tables, k=r.randint(2, 5))
        self.warps = OF_TENSORS in chosen or OF_ANY in chosen
        self.is_exact = all(
            table in (MOVES, OF_PIXELS) or (table is RESIZES and not first) for table in chosen
        )
        steps = [r.choice(table)(s, r) for table in chosen]
        steps += [s.v2.SanitizeBoundingBoxes()] * (self.kind == "coco") + [s.v2.CenterCrop(80)] * r.randrange(
            2
        )
        wide = s.v2.ToDtype({s.tv.Mask: r.choice([s.torch.int64, s.torch.uint8]), "others": None})
        self.chain = s.v2.Compose([*first, *steps, s.v2.ToImage(), floats, s.v2.Normalize(MEAN, STD), wide])
        self.pads = r.random() < 0.5
        self.before, self.after = r.choice(MASK_FORMS), r.choice(MASK_ENDS)
        vision = datarax_compat if s is OURS else torchvision
        coco = vision.datasets.CocoDetection(root, root / "coco.json")
        self.coco, self.io = (
            vision.datasets.wrap_dataset_for_transforms_v2(coco, ["boxes", "labels", "masks"]),
            vision.io,
        )

    def __len__(self):
        return 6

    def __getitem__(self, index):
        if self.kind == "coco":
            return self.chain(*self.coco[index])
        frames = [self.io.decode_image(str(self.root / f"{(index + at) % 6}.jpg"), "RGB") for at in range(2)]
        image = frames[0] if self.kind == "tensor" else self.s.tv.Video(self.s.torch.stack(frames))
        mask = self.s.tv.Mask(self.before(noise(*SIZE, 1, seed=index) // 64))
        image, target = self.chain(
            self.s.tv.Image(image) if self.kind == "tensor" else image, {"masks": mask}
        )
        return image, self.after(target["masks"])

    def _collate(self, samples):
        images, targets = zip(*samples, strict=True)
        if len({image.shape for image in images}) == 1:
            return self.s.torch.stack(images), targets if self.kind == "coco" else self.s.torch.stack(targets)
        if not self.pads:
            return images, targets
        batch = self.s.torch.zeros(len(images), *np.max([image.shape for image in images], 0).tolist())
        batch[0, ..., : images[0].shape[-2], : images[0].shape[-1]] = images[0]
        for row, image in zip(batch[1:], images[1:], strict=True):
            row[..., : image.shape[-2], : image.shape[-1]].copy_(image)
        return batch, targets

    def epoch(self):
        self.s.torch.manual_seed(3, **({"like_torch": True} if self.s is OURS else {}))
        loader = self.s.DataLoader(self, 3, num_workers=self.workers, collate_fn=self._collate)
        return [
            np.asarray(leaf) for leaf in jax.tree.leaves(list(loader), lambda leaf: hasattr(leaf, "shape"))
        ]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_dense_program_gives_the_eager_results_and_torchs(seed, root, monkeypatch):
    waited, program = Program(seed, OURS, root).epoch(), Program(seed, THEIRS, root)
    monkeypatch.setenv("DATARAX_COMPAT_LAZY_IMAGES", "0")
    for ours, eager, theirs in zip(waited, Program(seed, OURS, root).epoch(), program.epoch(), strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, jax.dtypes.canonicalize_dtype(theirs.dtype))
        if ours.dtype.kind != "f":
            np.testing.assert_array_equal(ours, eager, strict=True)
            assert (ours != theirs).sum() <= program.warps * 0.001 * ours.size
        elif ours.ndim == 2:
            np.testing.assert_allclose(ours, theirs, atol=1e-3)
        else:
            np.testing.assert_allclose(ours, eager, rtol=0, atol=1e-6)
            assert np.abs(ours - theirs).mean() * max(STD) * 255 <= (1e-4 if program.is_exact else 0.5)


def in_a_loader(load, **options):
    class One:
        def __len__(self):
            return 1

        def __getitem__(self, index):
            return load()

    return next(iter(DataLoader(One(), **options)))


def wrapped(root, transforms=None):
    coco = datasets.CocoDetection(root, root / "coco.json", transforms=transforms)
    return datasets.wrap_dataset_for_transforms_v2(coco, ["boxes", "labels", "masks"])


def test_masks_equal_pycocotools():
    for seed in range(5, 240, 6):
        shapes = segmentations(seed)
        runs = [coco_mask.merge(coco_mask.frPyObjects(shape, *SIZE)) for shape in shapes[:4]]
        runs += [coco_mask.frPyObjects(shapes[4], *SIZE), shapes[5]]
        np.testing.assert_array_equal(outlines.masks_of(shapes, SIZE).pixels(), coco_mask.decode(runs))


def test_a_mask_whose_box_is_dropped_is_never_drawn(root, monkeypatch):
    drawn, draw = [], outlines._draw
    monkeypatch.setattr(outlines, "_draw", lambda *given: drawn.append(given[-1].shape) or draw(*given))
    steps = [
        v2.Resize((278, 342)),
        lambda *sample: sample,
        v2.CenterCrop(70),
        v2.SanitizeBoundingBoxes(),
        v2.ToImage(),
    ]
    masks = in_a_loader(lambda: wrapped(root, v2.Compose(steps))[5])[1]["masks"]
    assert masks.shape == (1, 3, 70, 70)
    assert drawn == [(70, 70)] * 3


@pytest.mark.parametrize("count", [3, 6])
def test_a_dropped_mask_is_not_drawn_after_a_warp(root, count, monkeypatch):
    drawn, draw = [], outlines._draw
    monkeypatch.setattr(outlines, "_draw", lambda *given: drawn.append(given) or draw(*given))
    steps = [v2.RandomRotation((3, 3)), v2.CenterCrop(40), v2.SanitizeBoundingBoxes(), v2.ToImage()]
    masks = in_a_loader(lambda: wrapped(root, v2.Compose(steps))[count - 1])[1]["masks"]
    assert 0 < masks.shape[1] == len(drawn) < count


def test_a_mask_without_a_channel_axis_stays_pending():
    def load():
        mask = tv_tensors.Mask(noise(*SIZE, 1)[..., 0])
        mask = v2.Compose([v2.Resize(300), v2.CenterCrop(90), v2.RandomRotation((9, 9))])(mask)
        masks = datarax_compat.stack([mask[None].squeeze(0).long(), mask.unsqueeze(0)[0].long()])
        return pending_of(masks) is not None, masks

    waited, masks = in_a_loader(load, batch_size=None)
    assert waited
    np.testing.assert_array_equal(masks, load()[1])


def test_frames_and_masks_that_are_picked_by_their_places_stay_pending(root):
    def load():
        frames = [io.read_image(root / f"{index}.jpg", "RGB") for index in range(5)]
        video = v2.UniformTemporalSubsample(3)(tv_tensors.Video(datarax_compat.stack(frames)))
        masks = wrapped(root)[5][1]["masks"][datarax_compat.tensor([4, 1, 4])]
        assert type(video) is tv_tensors.Video
        return pending_of(video) is not None and pending_of(masks) is not None, video, masks

    waited, *found = in_a_loader(load, batch_size=None)
    assert waited
    for ours, eager in zip(found, load()[1:], strict=True):
        np.testing.assert_array_equal(ours, eager)


def test_a_zoomed_out_canvas_is_never_made(root, monkeypatch):
    sizes, write = [], Frame.write
    monkeypatch.setattr(
        Frame, "write", lambda self, *given: sizes.append(given[-1].shape) or write(self, *given)
    )
    chain = v2.Compose([v2.RandomZoomOut(side_range=(8, 8), p=1), v2.Resize((200, 200)), v2.ToImage()])
    in_a_loader(lambda: chain(Image.open(root / "0.jpg")))
    assert sizes and max(max(size) for size in sizes) < 250


def test_a_collate_that_pads_by_copying_decodes_each_image_once(root, monkeypatch):
    decoded, decode = [], _jpeg.decode
    monkeypatch.setattr(_jpeg, "decode", lambda files, *rest: decoded.extend(files) or decode(files, *rest))

    def collate(images):
        decoded.clear()
        batch = datarax_compat.zeros(3, 200, 200)
        batch[:, : SIZE[0], : SIZE[1]].copy_(images[0])
        assert pending_of(images[0]) is not None
        return batch

    batch = in_a_loader(lambda: io.read_image(root / "0.jpg") / 255, collate_fn=collate)
    assert len(decoded) == 1
    np.testing.assert_array_equal(batch[:, : SIZE[0], : SIZE[1]], io.read_image(root / "0.jpg") / 255)


@pytest.mark.parametrize("mode", ["RGB", "L", "P", "RGBA", "1", "I;16", "CMYK"])
def test_a_file_is_decoded_alike_inside_a_loader(mode, tmp_path):
    image, turned = Image.fromarray(photo(*SIZE)), Image.Exif()
    turned[0x0112] = 6
    for kind in ["JPEG"] * (mode in ("RGB", "L", "CMYK")) + ["PNG"] * (mode != "CMYK"):
        (image.convert("L") if mode == "I;16" else image).convert(mode).save(
            tmp_path / "image", kind, exif=turned
        )

        def load():
            # From its third reading on, the index knows a JPEG.
            ways = [(way, upright) for way in ("UNCHANGED", "GRAY", "RGB") for upright in (False, True)] * 3
            images = [io.decode_image(tmp_path / "image", *way) for way in ways]
            return [pending_of(images[0]) is not None, *images]

        waited, *images = in_a_loader(load, batch_size=None)
        assert waited == (mode in ("RGB", "L", "P"))
        for found, expected in zip(images, load()[1:], strict=True):
            np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("collate_fn", [None, list])
def test_images_and_masks_cross_from_a_worker_as_uint8(root, collate_fn, monkeypatch):
    sizes, take = [], Mailbox.take
    monkeypatch.setattr(
        Mailbox, "take", lambda *given: sizes.extend(map(len, parts := take(*given))) or parts
    )
    chain = v2.Compose(
        [
            v2.ToImage(),
            v2.Resize((300, 300)),
            v2.ToDtype(
                {tv_tensors.Mask: datarax_compat.int64, tv_tensors.Image: datarax_compat.float32}, True
            ),
        ]
    )

    def load():
        return chain(Image.open(root / "0.jpg"), tv_tensors.Mask(Image.new("P", SIZE[::-1], 7)))

    image, mask = jax.tree.leaves(in_a_loader(load, num_workers=1, collate_fn=collate_fn))
    assert (image.dtype, mask.dtype, mask.max()) == (np.float32, np.int32, 7)
    assert 4 * 300 * 300 < sum(sizes) < 4.2 * 300 * 300


def test_writes_through_views_of_a_video_and_of_a_decoded_image_show_in_both(root):
    def load():
        frames = [io.decode_jpeg(io.read_file(root / f"{index}.jpg")) for index in (0, 1)]
        video = tv_tensors.Video(datarax_compat.stack(frames))
        window, earlier = v2.functional.crop(video, 3, 4, 100, 100), v2.functional.horizontal_flip(video)
        window.mul_(0)
        corner = frames[0][:, :9, 5:]
        frames[0].add_(1)
        video[0, 0, 3, 4] = 9
        return video, window, earlier, corner, np.array(frames[1].stride())

    for waited, eager in zip(in_a_loader(load), load(), strict=True):
        np.testing.assert_array_equal(waited[0], eager)


def test_a_mask_that_already_has_the_dtype_is_not_copied():
    def load():
        mask = tv_tensors.Mask(noise(*SIZE, 1).transpose(2, 0, 1).copy())
        return v2.functional.to_dtype(mask, datarax_compat.uint8) is mask

    assert in_a_loader(load, batch_size=None) is True


@pytest.mark.parametrize("shrink", ["resize", "crop and flip", "stack crops", "stack cropped videos"])
def test_a_small_video_does_not_hold_its_large_frames(shrink):
    large, F = Image.fromarray(photo(600, 800)), v2.functional

    def small():
        frames = [datarax_compat.transforms.functional.to_tensor(large) for _ in range(2)]
        if shrink == "stack crops":
            return datarax_compat.stack([frame[:, :50, :50] for frame in frames])
        video = tv_tensors.Video(datarax_compat.stack(frames))
        if shrink == "resize":
            return F.resize(video, [50, 50])
        video = F.center_crop(video, [50, 50])
        return F.horizontal_flip(video) if shrink == "crop and flip" else datarax_compat.stack([video])

    def load():
        tracemalloc.start()
        try:
            return small(), tracemalloc.get_traced_memory()[0]
        finally:
            tracemalloc.stop()

    expected = small()
    video, held = in_a_loader(load, batch_size=None)
    assert held < 600 * 800
    np.testing.assert_array_equal(video, expected)


@pytest.mark.parametrize("is_kept", [False, True])
def test_a_cropped_video_is_decoded_once(is_kept, root, monkeypatch):
    decoded, decode, kept = [], _jpeg.decode, []
    monkeypatch.setattr(_jpeg, "decode", lambda files, *rest: decoded.extend(files) or decode(files, *rest))

    def load():
        frames = [io.decode_image(root / f"{index}.jpg") for index in (0, 1)]
        decoded.clear()
        video = v2.functional.center_crop(tv_tensors.Video(datarax_compat.stack(frames)), [100, 90])
        video = v2.functional.crop(video, 3, 4, 80, 70)
        kept.extend([video] * is_kept)
        return video

    batch = in_a_loader(load, batch_size=None)
    assert len(decoded) == 2
    np.testing.assert_array_equal(batch, load())


def test_a_dropped_mask_is_not_drawn_after_two_fills_and_a_cast(root, monkeypatch):
    steps = [
        v2.Pad(3, fill=0),
        v2.Pad(2, fill=255),
        v2.RandomHorizontalFlip(1),
        v2.CenterCrop((70, 200)),
        v2.ToDtype({tv_tensors.Mask: datarax_compat.int32, "others": None}),
        v2.SanitizeBoundingBoxes(),
        v2.ToImage(),
    ]
    dataset, drawn, draw = wrapped(root, v2.Compose(steps)), [], outlines._draw
    expected = dataset[5][1]["masks"]
    monkeypatch.setattr(outlines, "_draw", lambda *given: drawn.append(1) or draw(*given))
    np.testing.assert_array_equal(in_a_loader(lambda: dataset[5])[1]["masks"][0], expected, strict=True)
    assert len(drawn) == len(expected) < 6


def test_a_list_of_runs_is_their_union():
    parts = [{"size": [4, 5], "counts": counts} for counts in ([2, 5, 13], [0, 3, 9, 8])]
    expected = coco_mask.decode(coco_mask.merge(coco_mask.frPyObjects(parts, 4, 5)))
    np.testing.assert_array_equal(outlines.masks_of([parts], (4, 5)).pixels()[..., 0], expected)
    with pytest.raises(ValueError, match="don't add up"):
        outlines.masks_of([[{"size": [4, 5], "counts": [2, 5]}]], (4, 5))


@pytest.mark.parametrize("names", [["squeeze_"], ["squeeze_", "unsqueeze_"], ["squeeze", "unsqueeze_"]])
def test_a_pending_mask_changes_its_shape_in_place(names):
    def load(s=OURS):
        mask = view = s.F2.pil_to_tensor(Image.fromarray(noise(20, 30, 1)[..., 0]))
        for name in names:
            view = getattr(view, name)(0)
        return str(tuple(view.shape)), s.torch.stack([view * 2]), view.add_(1), mask

    for ours, theirs in zip(in_a_loader(load, batch_size=None), load(THEIRS), strict=True):
        np.testing.assert_array_equal(ours, np.asarray(theirs), strict=True)


@pytest.mark.parametrize("gain", [1, 0.5])
def test_gamma_clamps_floats_above_one_where_torchvision_does(gain):
    def load(s=OURS):
        image = s.F2.pil_to_tensor(Image.fromarray(noise(20, 30))) / 64
        return s.F2.adjust_gamma(image, 0.5, gain), s.F.adjust_gamma(image, 0.5, gain)

    for ours in load(), in_a_loader(load, batch_size=None):
        np.testing.assert_allclose(np.stack(ours), np.stack(load(THEIRS)), 1e-6)


@pytest.mark.parametrize(("sign", "fill"), [(1, 0), (-1, 0), (1, 1)])
def test_a_pad_of_floats_has_the_bits_of_its_fill(sign, fill):
    def load():
        image = v2.functional.to_dtype(tv_tensors.Image(Image.fromarray(photo(20, 30))), scale=True)
        return v2.functional.pad(image * sign, [2], fill)

    assert np.asarray(in_a_loader(load)[0]).tobytes() == load().numpy().tobytes()
