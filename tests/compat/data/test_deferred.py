import copy
import random

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from PIL import Image

import datarax_compat
import native
from datarax_compat import datasets, tv_tensors
from datarax_compat import transforms as T
from datarax_compat.transforms import v2
from datarax_compat.utils.data import DataLoader, default_collate
from tests.compat.data.loaders import (
    LEVEL,
    Calling,
    assert_same,
    counting_compiles,
    epochs,
    joined,
    normalized,
    own_dataset,
    train,
)
from tests.images import noise, photo

SMALL = [np.roll(photo(16, 20), index, 0) for index in range(6)]


def small(fn):
    return Calling(len(SMALL), lambda index: fn(Image.fromarray(SMALL[index])))


def jitter():
    return normalized(T, T.RandomCrop(16, padding=2), T.RandomApply([T.ColorJitter(0.4, 0.4)], 0.7))


def test_the_users_own_dataset_draws_alike_on_any_number_of_workers(folder):
    here, there = (DataLoader(own_dataset(folder, train()), 7, True, num_workers=count) for count in (0, 2))
    assert_same(epochs(there, 2), epochs(here, 2))
    assert here.explain().way == there.explain().way == "deferred"


def test_both_routes_agree_with_the_dataset(folder):
    chain = normalized(T, T.Resize(40), T.CenterCrop(32), T.Grayscale(3), T.GaussianBlur(3, 1.0))
    dataset = datasets.ImageFolder(folder, chain)
    eager = np.stack([image for image, _ in dataset])
    for each, way in ((dataset, "whole batches"), (own_dataset(folder, chain), "deferred")):
        images = joined(list(loader := DataLoader(each, 7)))[0]
        assert loader.explain().way == way
        assert_same(images, eager, 1.01 * LEVEL)
        assert np.abs(images - eager).mean() < 0.01 * LEVEL


USES = {
    "numpy": lambda x: x.numpy(),
    "in place": lambda x: x.mul_(2).div_(2),
    "view": lambda x: x.view(-1).view(3, 16, 16),
    "deep copy": copy.deepcopy,
    "jnp": jnp.asarray,
    "jit": jax.jit(lambda x: x + 0),
    "another transform": T.Normalize(0, 1),
    "stack": lambda x: datarax_compat.stack([x, x])[1],
}


@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_any_use_of_a_deferred_value_has_the_same_draws(use):
    chain = jitter()
    expected = epochs(DataLoader(small(chain), 6))
    assert_same(epochs(DataLoader(small(lambda image: use(chain(image))), 6)), expected, 1.01 * LEVEL)


def test_a_value_stays_deferred_while_only_its_shape_is_read():
    def look(image):
        value = jitter()(image)
        assert (value.shape, value.size(1), value.dim()) == ((3, 16, 16), 16, 3)
        assert value.dtype == datarax_compat.float32 and isinstance(value, datarax_compat.Tensor)
        return value

    assert DataLoader(small(look), 6).explain().way == "deferred"


def test_a_chain_that_ends_in_an_image_gives_a_real_one():
    (image,) = next(iter(DataLoader(small(T.Compose([T.CenterCrop(4)])), collate_fn=list)))
    assert type(image) is Image.Image


def test_views_differ_and_share_one_program():
    chain = normalized(T, T.RandomResizedCrop(13))
    with counting_compiles() as compiled:
        ((first, second),) = DataLoader(small(lambda image: [chain(image), chain(image)]), 6)
    assert len(compiled) == 1 and not np.array_equal(first, second)


def test_stacked_views_keep_their_axis():
    chain = jitter()
    (apart,) = epochs(DataLoader(small(lambda image: [chain(image), chain(image)]), 6))
    (stacked,) = epochs(
        DataLoader(small(lambda image: datarax_compat.stack([chain(image), chain(image)])), 6)
    )
    assert_same(stacked, np.stack(apart, 1))


def test_a_chain_made_anew_for_each_sample_compiles_once():
    with counting_compiles() as compiled:
        epochs(DataLoader(small(lambda image: normalized(T, T.RandomCrop(7))(image)), 3), 2)
    assert len(compiled) == 1


def test_an_attribute_set_for_each_sample_is_followed():
    chain = T.Compose([T.ToTensor(), T.Normalize([0.0], [1.0])])

    def load(index):
        chain.transforms[1].mean[0] = -float(index)
        return chain(Image.new("L", (1, 1)))

    assert next(iter(DataLoader(Calling(4, load), 4))).ravel().tolist() == [0, 1, 2, 3]


def test_a_later_change_to_the_input_does_not_reach_the_result():
    buffer = np.zeros((2, 2, 3), np.uint8)

    def load(index):
        buffer[:] = index
        return T.ToTensor()(buffer)

    assert_same(next(iter(DataLoader(Calling(3, load), 3)))[:, 0, 0, 0], np.arange(3) / 255, 1e-7)


def test_small_images_of_many_sizes_compile_once():
    chain = normalized(T, T.Resize((6, 5)))
    dataset = Calling(12, lambda index: chain(Image.fromarray(noise(8 + index, 9))))
    with counting_compiles() as compiled:
        images = joined(list(DataLoader(dataset, 3)))
    assert len(compiled) == 1
    assert_same(images, np.stack([dataset[index] for index in range(12)]), 2.01 * LEVEL)


INPUTS = {
    "array": (lambda pixels: pixels, lambda: normalized(T, T.ToPILImage(), T.Resize((9, 9)))),
    "grey array": (lambda pixels: pixels[..., 0], T.ToTensor),
    "float array": (lambda pixels: pixels.astype(np.float32), T.ToTensor),
    "palette": (
        lambda pixels: Image.fromarray(pixels).convert("P"),
        lambda: T.Compose([T.Resize((9, 9)), T.PILToTensor()]),
    ),
    "uint8 tensor": (
        T.functional.pil_to_tensor,
        lambda: T.Compose([T.Resize((9, 7), 0), T.ColorJitter(hue=(0.2, 0.2))]),
    ),
    "float tensor": (T.functional.to_tensor, lambda: T.Compose([T.Resize((9, 7)), T.Normalize(0.5, 2)])),
    "v2 image": (
        v2.functional.to_image,
        lambda: v2.Compose([v2.CenterCrop(9), v2.ToDtype(datarax_compat.float32, True)]),
    ),
}


@pytest.mark.parametrize("name", INPUTS)
@pytest.mark.parametrize("size", [(16, 20), (70, 80)])
def test_each_kind_of_input_gives_what_an_eager_call_gives(name, size):
    convert, chain = INPUTS[name][0], INPUTS[name][1]()
    pixels = photo(*size)
    dataset = Calling(
        2, lambda index: chain(convert(Image.fromarray(pixels) if "tensor" in name else pixels))
    )
    (batch,) = DataLoader(dataset, 2)
    assert batch.dtype == dataset[0].numpy().dtype
    assert_same(
        batch[1],
        dataset[1].numpy(),
        2.01 * LEVEL if name == "array" else 1 if name == "uint8 tensor" else 1e-5,
    )


def test_a_deferred_v2_image_passes_as_one():
    chain = v2.Compose([v2.ToImage(), v2.CenterCrop(8), v2.ToDtype(datarax_compat.float32, scale=True)])

    def look(image):
        value = chain(image)
        assert type(value) is type(value.clone()) is type(v2.functional.hflip(value)) is tv_tensors.Image
        return value

    assert DataLoader(small(look), 6).explain().way == "deferred"


def test_seeding_in_getitem_gives_an_image_and_its_mask_the_same_draws():
    images = T.Compose([T.RandomCrop(8), T.RandomHorizontalFlip(), T.PILToTensor()])
    masks = T.Compose(images.transforms[:2])

    def pair(image):
        seed = random.randrange(2**31)
        datarax_compat.manual_seed(seed)
        first = images(image)
        datarax_compat.manual_seed(seed)
        return first, np.array(masks(image)).transpose(2, 0, 1)

    first, second = next(iter(DataLoader(small(pair), 6)))
    assert_same(first, second)


def test_a_collate_function_can_change_a_deferred_batch_in_place():
    def collate_fn(samples):
        batch = default_collate(samples)
        batch[:, 0] = 7
        return batch

    (expected,) = epochs(DataLoader(small(jitter()), 6))
    assert_same(epochs(DataLoader(small(jitter()), 6, collate_fn=collate_fn)), [expected.at[:, 0].set(7)])


def test_an_error_in_a_deferred_step_names_its_true_place():
    chain = T.Compose([lambda image: image.convert("L"), T.ToTensor(), T.Normalize((1, 2, 3), (1, 1, 1))])
    with pytest.raises(RuntimeError, match=r"step 2 \(Normalize\)"):
        next(iter(DataLoader(small(chain), 2)))


def test_a_native_operator_in_a_chain_is_read_live(folder):
    policy = native.weighted_parallel(
        [native.BrightnessOperator(0.0)], [1.0], learnable=True, rngs=nnx.Rngs(0)
    )
    edits = native.dynamic_sequential([policy])
    chain = T.Compose([T.Resize((4, 4)), T.ToTensor(), T.from_native(edits)])
    for dataset in (datasets.ImageFolder(folder, chain), own_dataset(folder, chain)):
        loader = DataLoader(dataset, 14)
        before = next(iter(loader))[0]
        policy.weights[...] *= 2
        assert_same(next(iter(loader))[0], before * 2, 1e-5)
        edits.add_operator(native.BrightnessOperator(1.0))
        assert_same(next(iter(loader))[0], before * 2 + 1, 1e-5)
        edits.remove_operator(1)


def test_an_error_in_a_step_that_would_wait_is_raised_inside_the_users_try():
    chain = normalized(T, T.Resize((8, 8)))

    def load(index):
        try:
            return chain(Image.new("L" if index == 1 else "RGB", (70, 70))), index
        except RuntimeError:
            return load(index + 1)

    loader = DataLoader(Calling(4, load), 4)
    assert next(iter(loader))[1].tolist() == [0, 2, 2, 3] and loader.explain().way == "deferred"


def test_views_and_copies_are_those_of_an_eager_call():
    def load(index):
        image, grey = datarax_compat.ones(3, 8, 8), np.full((8, 8, 1), 255, np.uint8)
        T.CenterCrop(4)(image)[:] = 0
        T.RandomHorizontalFlip(1)(image)[:] = 5
        copied = T.ToTensor()(np.broadcast_to(grey, (8, 8, 3)))
        grey[:4] = 0
        return image, copied

    assert [float(part.sum()) for part in next(iter(DataLoader(Calling(1, load))))] == [144, 192]


@pytest.mark.parametrize("workers", [0, 1])
def test_the_users_own_image_open_decodes_only_its_window_with_pillows_pixels(tmp_path, workers):
    Image.fromarray(photo(200, 300)).save(path := tmp_path / "photo.jpg")

    def load(index):
        image = Image.open(path).convert("RGB").crop((index, 9, 170, 150)).resize((20, 30))
        return type(image) is not Image.Image, np.array(image)

    lazy, images = next(iter(DataLoader(Calling(3, load), 3, num_workers=workers)))
    plain = [load(index) for index in range(3)]
    assert lazy.all() and not any(was_lazy for was_lazy, _ in plain)
    assert_same(images, np.stack([image for _, image in plain]))
