"""Random data code, as users write it. One seed builds the same program on torch and on this package."""

import copy
import random
import types
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import timm.data.auto_augment
import timm.data.random_erasing
import timm.data.transforms
import torch
import torchvision
import torchvision.transforms.v2
from PIL import Image, ImageDraw, ImageFilter, ImageOps

import datarax_compat
import datarax_compat.timm.data
import datarax_compat.transforms.v2
from tests.images import noise, photo

SAMPLES = 6
MEAN, STD = (0.485, 0.456, 0.406), (0.26, 0.25, 0.27)


def _side(torch, vision, timm):
    transforms = vision.transforms
    return types.SimpleNamespace(
        torch=torch,
        T=transforms,
        F=transforms.functional,
        v2=transforms.v2,
        F2=transforms.v2.functional,
        tv=vision.tv_tensors,
        timm=timm.data,
        DataLoader=torch.utils.data.DataLoader,
    )


OURS, THEIRS = _side(datarax_compat, datarax_compat, datarax_compat.timm), _side(torch, torchvision, timm)


def write_photos(root):
    """They are large enough to be pending. One is grey, and one isn't a JPEG."""
    for index in range(SAMPLES):
        pixels = np.roll(photo(150 + 7 * index, 210 - 9 * index), 20 * index, 1) // 4 * 3
        image = Image.fromarray(pixels + noise(*pixels.shape[:2], seed=index) // 4)
        (image.convert("L") if index == 2 else image).save(root / str(index), "PNG" if index == 4 else "JPEG")


class Step(NamedTuple):
    """`make(side, rng)` gives a callable. A step that isn't exact may be off by `levels`, or for `strays`."""

    make: Callable[..., Any]
    levels: float = 0
    strays: float = 0
    """The share of values that may be further off."""


def version(s, r):
    return r.choice([s.T, s.v2])


def functions(s, r):
    return r.choice([s.F, s.F2])


def filter_of(s, r):
    return s.T.InterpolationMode(r.choice(["nearest", "bilinear", "bilinear", "bicubic"]))


def fill_of(r):
    return r.choice([0, 0, 200, (124, 116, 104)])


def own_crop(s, r):
    F, top, left = functions(s, r), r.randint(-6, 9), r.randint(-6, 9)

    def crop(image):
        _, rows, columns = F.get_dimensions(image)
        return F.crop(image, top, left, rows - int(s.torch.randint(0, 8, ())), columns - random.randrange(8))

    return crop


def subclass(s, r):
    class Wandering(s.T.RandomCrop):
        """Its size is a property, and its draws are its own."""

        size = property(lambda self: (20, 24), lambda self, value: None)

        @staticmethod
        def get_params(img, output_size):
            return int(np.random.randint(3)), random.randrange(3), *output_size

    return Wandering(1, padding=2)


def own_v2_transform(s, r):
    class Shift(s.v2.Transform):
        def make_params(self, flat_inputs):
            return {"left": int(s.torch.randint(1, 5, ()))}

        def transform(self, inpt, params):
            return s.F2.pad(inpt, [params["left"], 0, 0, 1])

    return Shift()


def drawing(s, r):
    def draw(image):
        earlier = image.transpose(Image.Transpose.FLIP_TOP_BOTTOM)
        ImageDraw.Draw(image).line((0, 0, *image.size), "red", 3)
        return Image.blend(image, earlier, 0.25)

    return draw


def picking(container):
    def make(s, r):
        steps = [r.choice(COLOURS).make(s, r) for _ in range(2)]
        return getattr(version(s, r), container)(steps)

    return make


MOVES = [
    Step(lambda s, r: version(s, r).RandomHorizontalFlip()),
    Step(lambda s, r: version(s, r).RandomVerticalFlip()),
    Step(lambda s, r: version(s, r).RandomCrop(r.randint(24, 100), r.choice([None, 4]), pad_if_needed=True)),
    Step(lambda s, r: version(s, r).CenterCrop((r.randint(24, 120), r.randint(24, 120)))),
    Step(lambda s, r: version(s, r).Pad(r.randint(1, 9), padding_mode=r.choice(["constant", "reflect"]))),
    Step(own_crop),
    Step(own_v2_transform),
]
COLOURS = [
    Step(lambda s, r: version(s, r).ColorJitter(0.4, 0.4, 0.4, 0.1)),
    Step(lambda s, r: version(s, r).RandomGrayscale(0.5)),
    Step(lambda s, r: version(s, r).RandomInvert()),
    Step(lambda s, r: version(s, r).RandomSolarize(r.choice([128, 77.5]))),
    Step(lambda s, r: version(s, r).RandomPosterize(r.randint(2, 7))),
    Step(lambda s, r: version(s, r).RandomEqualize()),
    Step(lambda s, r: version(s, r).RandomAutocontrast()),
    Step(lambda s, r: version(s, r).RandomAdjustSharpness(r.choice([0.3, 2]))),
    Step(lambda s, r: s.v2.RandomPhotometricDistort()),
]
ON_PILLOW = [
    *MOVES,
    *COLOURS,
    *(Step(picking(container)) for container in ("RandomChoice", "RandomOrder", "RandomApply")),
    Step(lambda s, r: version(s, r).Resize(r.randint(30, 140), filter_of(s, r))),
    Step(lambda s, r: version(s, r).RandomResizedCrop(r.randint(30, 140), interpolation=filter_of(s, r))),
    Step(lambda s, r: version(s, r).Pad((3, 5), fill_of(r))),
    Step(lambda s, r: version(s, r).RandomRotation(30, filter_of(s, r), fill=fill_of(r))),
    Step(lambda s, r: version(s, r).RandAugment()),
    Step(lambda s, r: version(s, r).TrivialAugmentWide()),
    Step(lambda s, r: s.v2.RandomZoomOut({Image.Image: (9, 99, 199), "others": 0}, (1, 1.5))),
    Step(lambda s, r: s.timm.transforms.RandomResizedCropAndInterpolation(48, interpolation="random")),
    Step(lambda s, r: s.timm.auto_augment.rand_augment_transform("rand-m7-mstd0.5-inc1", {})),
    Step(lambda s, r: s.T.Lambda(ImageOps.mirror)),
    Step(lambda s, r: lambda image: image.resize((image.width + 9, 70)).crop((-2, 3, 40, 66))),
    Step(lambda s, r: lambda image: image.filter(ImageFilter.BoxBlur(random.random()))),
    Step(drawing),
    Step(subclass),
]
ROUGH_ON_PILLOW = [Step(lambda s, r: version(s, r).RandomApply([version(s, r).GaussianBlur(5)]), 1)]
ON_TENSORS = [*MOVES, Step(lambda s, r: version(s, r).RandomErasing(0.6, value=r.choice([0, (1, 0, 1)])))]
ROUGH_ON_TENSORS = [
    Step(lambda s, r: version(s, r).ColorJitter(**{r.choice(["contrast", "saturation", "hue"]): 0.3}), 1),
    Step(lambda s, r: version(s, r).GaussianBlur(3), 1),
    Step(lambda s, r: s.v2.RandomResizedCrop(r.randint(30, 90)), 2),
    Step(lambda s, r: version(s, r).RandomRotation(20), 1, 0.001),
    Step(lambda s, r: s.v2.RandomAffine(9, (0.1, 0.1), interpolation=s.T.InterpolationMode.BILINEAR), 1),
]


def through_a_view(s, r):
    F = functions(s, r)

    def write(x):
        before, view = x + 0, F.crop(x, 1, 2, 5, 6)
        view.mul_(0.5)
        x.permute(1, 2, 0)[0, 0] = 0.25
        return (x + before) / 2

    return write


def through_an_alias(s, r):
    def write(x):
        alias, turned, kept = s.tv.Image(x), x.permute(2, 0, 1), x.clone()
        alias.sub_(0.25)
        turned.mul_(0.5)
        return x if random.random() < 0.7 else x - kept

    return write


def by_channel(s, r):
    shift = s.torch.tensor([0.1, 0.2, 0.3])
    return lambda x: (x.permute(1, 2, 0) - shift).permute(2, 0, 1) / (1 + shift[:, None, None])


ON_FLOATS = [
    Step(lambda s, r: version(s, r).Normalize(MEAN, STD, inplace=r.random() < 0.3)),
    Step(lambda s, r: s.T.Lambda(lambda x: x * 2 - 1)),
    Step(lambda s, r: lambda x: (x * random.random() + 0.1).clamp(0.2, 0.7)),
    Step(lambda s, r: lambda x: x.clone().div_(3).add_(0.1)),
    Step(lambda s, r: copy.deepcopy),
    Step(lambda s, r: s.timm.random_erasing.RandomErasing(0.6, max_count=2, device="cpu")),
    Step(by_channel),
    Step(through_a_view),
    Step(through_an_alias),
    *ON_TENSORS[:3],
    ON_TENSORS[-1],
]
TO_FLOATS = [
    lambda s: s.v2.ToDtype(s.torch.float32, scale=True),
    lambda s: s.T.ConvertImageDtype(s.torch.float32),
    lambda s: lambda x: x.float() / 255,
]
LAST = [
    *[lambda x: x] * 4,
    lambda x: x.permute(1, 2, 0),
    lambda x: x.permute(1, 2, 0).contiguous(),
    lambda x: x.to(x.dtype).detach().double(),
]


class Program:
    """A dataset. A sample's last item is its index and the seed that it started from, as text.

    Attributes:
        tolerance, strays: how far its values may be from torch's, and the share that may be further.
        seeds: if set, the seed with which each sample seeds the three libraries, as our loader would.
    """

    def __init__(self, seed, s, root):
        r = random.Random(seed)
        self.s, self.root, self.tolerance, self.strays = s, root, 0.0, 0.0
        self.workers, self.source = (
            r.choice([0, 0, 0, 1, 2]),
            r.choice(["file", "file", "file", "small", "kept"]),
        )
        self.use = r.choice(
            [self._once, self._once, self._views, self._seeded, self._restored, self._with_targets]
        )
        self.choice, self._kept, self.seeds = r.randrange(2), {}, None
        self.chain = self._of_targets(r) if self.use == self._with_targets else self._of_images(r)

    def _steps(self, r, table, most, least=0):
        steps = r.choices(table, k=r.randint(least, most))
        # A level is at most 4 / 255 after each of two steps on floats.
        self.tolerance += sum(step.levels for step in steps) * 16.01 / 255
        self.strays += sum(step.strays for step in steps)
        return [step.make(self.s, r) for step in steps]

    def _of_images(self, r):
        s, side = self.s, r.choice([24, 32, 80])
        fitting = version(s, r).RandomResizedCrop(side)
        steps = [*self._steps(r, ON_PILLOW, 3), fitting, *self._steps(r, MOVES[:2] + COLOURS, 2)]
        is_rough = r.random() < 0.3
        if r.random() < 0.5:
            steps += [*self._steps(r, ROUGH_ON_PILLOW, is_rough), s.T.ToTensor()]
        else:
            steps += [r.choice([s.T.PILToTensor, s.v2.ToImage])(), *self._steps(r, ON_TENSORS, 2)]
            steps += [*self._steps(r, ROUGH_ON_TENSORS, is_rough, is_rough), r.choice(TO_FLOATS)(s)]
        steps += [*self._steps(r, ON_FLOATS, 2), version(s, r).CenterCrop(side) if r.random() < 0.9 else None]
        # Without the last crop, sizes may differ.
        self.collates = steps[-1] is not None
        return version(s, r).Compose([*filter(None, steps), r.choice(LAST)])

    def _of_targets(self, r):
        s, v2 = self.s, self.s.v2
        fill = {Image.Image: (124, 116, 104), s.tv.Mask: 255, "others": 0}
        steps = [
            v2.RandomPhotometricDistort(),
            v2.RandomZoomOut(fill, (1, 2)),
            v2.RandomHorizontalFlip(),
            v2.RandomResize(100, 200),
            v2.RandomCrop(120, pad_if_needed=True, fill=fill),
            v2.RandomIoUCrop(),
        ]
        self.collates = False
        floats = v2.ToDtype(s.torch.float32, scale=True)
        return v2.Compose([*r.sample(steps, 3), v2.Resize((40, 48)), v2.ToImage(), floats])

    def loader(self):
        def listed(samples):
            return [[np.asarray(value) for value in sample[:-1]] + [sample[-1]] for sample in samples]

        collate = None if self.collates else listed if self.choice else _stack_images(self.s)
        return self.s.DataLoader(self, 3, shuffle=True, num_workers=self.workers, collate_fn=collate)

    def __len__(self):
        return SAMPLES

    def _image(self, index):
        if self.source == "small":
            return Image.fromarray(noise(32, 36, seed=index) // 2 + photo(32, 36) // 2)
        if self.source == "file":
            return Image.open(self.root / str(index)).convert("RGB")
        if index not in self._kept:
            self._kept[index] = Image.open(self.root / str(index)).convert("RGB").resize((140, 130))
        return self._kept[index].copy()

    def __getitem__(self, index):
        seed = self.s.torch.initial_seed()
        if self.seeds is not None:
            seed = self.seeds[index]
            random.seed(seed)
            np.random.seed(seed >> 32 ^ seed & 0xFFFFFFFF)
            torch.manual_seed(seed)
        return *self.use(self._image(index)), f"{index} {seed}"

    def _once(self, image):
        return [self.chain(image)]

    def _views(self, image):
        views = [self.chain(image), self.chain(image)]
        return [self.s.torch.stack(views)] if self.collates and self.choice else views

    def _seeded(self, image):
        seed, results = int(np.random.randint(1 << 30)), []
        for each in (image, ImageOps.invert(image)):
            # Ported code may still seed the real torch.
            for library in (random, np.random):
                library.seed(seed)
            (torch if self.choice else self.s.torch).manual_seed(seed)
            results.append(self.chain(each))
        return results

    def _restored(self, image):
        library = torch if self.choice else self.s.torch
        states = library.get_rng_state(), random.getstate(), np.random.get_state()
        first = self.chain(image.copy())
        library.set_rng_state(states[0])
        random.setstate(states[1])
        np.random.set_state(states[2])
        return [first, self.chain(ImageOps.invert(image))]

    def _with_targets(self, image):
        tv, size = self.s.tv, image.size[::-1]
        boxes = tv.BoundingBoxes([[3.0, 4, 28, 25], [10, 9, 30, 31]], format="XYXY", canvas_size=size)
        return self.chain(image, tv.Mask(noise(*size, 1)[..., 0] // 64), boxes)


def _stack_images(s):
    def collate(samples):
        images = [sample[0] for sample in samples]
        alike = len({image.shape for image in images}) == 1
        return [[*sample] for sample in samples] + [[s.torch.stack(images) if alike else images]]

    return collate
