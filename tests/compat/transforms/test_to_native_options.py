import numpy as np
import pytest

import native
from datarax_compat import DataLoader, tv_tensors
from datarax_compat import transforms as T
from datarax_compat.transforms import v2
from tests.native.core.test_stages import holders
from tests.native.core.toys import assert_close, assert_same

PIXELS = np.random.default_rng(0).integers(0, 256, (2, 6, 8, 3), np.uint8)
BOXES = np.tile(np.float32([0, 1, 2, 3]), (2, 1, 1))


@pytest.mark.parametrize("pixels", [PIXELS, PIXELS[..., 0], PIXELS[:, None]], ids=["RGB", "grey", "video"])
def test_channels_last_moves_only_the_channels(pixels):
    chain = v2.Compose([v2.RandomCrop(5), v2.ToImage()])
    first, last = (
        chain.to_native(channels_last=last)({"image": pixels}, key=0)["image"] for last in (False, True)
    )
    assert_same(last, np.moveaxis(first, -3, -1))


def test_field_and_roles_reach_every_step():
    chain = T.Compose(
        [T.PILToTensor(), T.RandomApply([T.RandomHorizontalFlip(1)], 1), T.RandomPosterize(8, 1)]
    )
    roles = {"right": "image", "seg": "mask", "bbox": "boxes", "mask": "other"}
    batch = {"left": PIXELS, "right": PIXELS, "seg": PIXELS[..., 0], "bbox": BOXES, "mask": PIXELS[..., 0]}
    flipped = PIXELS[:, :, ::-1]
    images = dict.fromkeys(["left", "right"], flipped.transpose(0, 3, 1, 2))
    expected = batch | images | {"seg": flipped[..., 0], "bbox": BOXES + np.float32([6, 0, 6, 0])}
    assert_same(chain.to_native(field="left", roles=roles)(batch, key=0), expected)


@pytest.mark.parametrize("mix", [v2.MixUp, v2.CutMix])
def test_mixing_follows_the_roles(mix):
    batch = {"image": np.float32(PIXELS), "twin": np.float32(PIXELS), "label": np.arange(2)}
    mixed = mix(num_classes=2).to_native(channels_last=True, roles={"twin": "image"})(batch, key=1)
    assert_same(mixed["twin"], mixed["image"])
    assert not np.array_equal(mixed["twin"], PIXELS)
    with pytest.raises(TypeError, match=r"can't mix \['twin'\]"):
        mix(num_classes=2).to_native(roles={"twin": "mask"})(batch)


def test_roles_are_checked_and_the_users_own_operator_must_share_them():
    def flip(**options):
        return T.Compose([T.from_native(native.RandomHorizontalFlip(1, **options))])

    roles = {"seg": "mask"}
    with pytest.raises(ValueError, match=r"roles\['seg'\] must be one of"):
        flip().to_native(roles={"seg": "segments"})
    with pytest.raises(ValueError, match="RandomHorizontalFlip that from_native holds"):
        flip().to_native(roles=roles)
    moved = flip(roles=roles).to_native(roles=roles)({"image": PIXELS, "seg": PIXELS[..., 0]})
    assert_same(moved["seg"], PIXELS[:, :, ::-1, 0])


@pytest.mark.parametrize("workers", [0, 1])
def test_a_loader_sees_the_weights_that_an_operator_captures_change(workers):
    fn, change = holders()["module"]
    chain = T.Compose([T.ToTensor(), T.from_native(native.ElementOperator(lambda sample, key: fn(sample)))])

    class Pictures:
        def __len__(self):
            return 2

        def __getitem__(self, index):
            return chain(PIXELS[index])

    loader = DataLoader(Pictures(), 2, num_workers=workers, channels_last=True)
    for gain in (1.0, 2.0):
        change(gain)
        assert_close(next(iter(loader)), PIXELS / 255 * gain)
    assert loader.explain().way == "deferred"


@pytest.mark.parametrize("make", [lambda: v2.Pad(1, 300), lambda: v2.RandomCrop(6, 1, fill=300)])
def test_a_fill_of_300_is_white_on_a_pil_image_and_an_error_on_uint8_tensors(make):
    batch = {"image": np.zeros((2, 4, 4, 3), np.uint8)}
    assert (make().to_native()(batch)["image"][:, 0] == 255).all()
    with pytest.raises(RuntimeError, match="does not fit in uint8"):
        v2.Compose([v2.PILToTensor(), make()]).to_native()(batch)


def test_a_zoom_refuses_a_fill_that_its_masks_cannot_hold():
    zoom = v2.RandomZoomOut({tv_tensors.Mask: -1, "others": 0}, p=1)
    with pytest.raises(RuntimeError, match="does not fit in uint8"):
        v2.Compose([zoom, v2.Resize((4, 4))]).to_native()({"image": PIXELS, "mask": PIXELS[..., 0]})
