import jax
import jax.numpy as jnp
import numpy as np
import PIL.Image
import pytest
from flax import nnx

import native
from datarax_compat import transforms as T
from datarax_compat import tv_tensors
from datarax_compat.transforms import v2
from datarax_compat.utils.data import DataLoader
from tests.compat.data.loaders import arrays
from tests.compat.transforms.cases import MATRIX, names_in, tolerance_of
from tests.compat.transforms.sides import BOXES, FRAMES, HEIGHT, OURS, PHOTO, POINTS, WIDTH, Tolerance
from tests.compat.transforms.test_surface import transform_names
from tests.images import to_pil

# With no draw left open, the compiled operator must give what `forward` gives.
FIXED_IN_BOTH = f"""
Compose([ToTensor(), Normalize([0.4, 0.5, 0.6], [0.2, 0.3, 0.25])])
Compose([PILToTensor(), ConvertImageDtype(torch.float32), RandomVerticalFlip(1), ToPILImage()])
Resize(20, BICUBIC, 22)
Compose([PILToTensor(), Resize((19, 23), antialias=False)])
RandomResizedCrop((20, 30), (1, 1), (4, 4), NEAREST)
Compose([CenterCrop((20, 31)), Pad((1, 2, 3, 4), (9, 8, 7)), Pad(2, padding_mode='reflect')])
Compose([RandomCrop((43, 50), (1, 2, 3, 4), fill=9), RandomCrop((45, 52), 1, padding_mode='edge')])
Compose([RandomHorizontalFlip(1), RandomVerticalFlip(0), RandomInvert(1), RandomPosterize(3, 1)])
Compose([RandomSolarize(100, 1), RandomEqualize(1), RandomGrayscale(0)])
Compose([RandomAutocontrast(1), RandomGrayscale(1)])
RandomAdjustSharpness(3, 1)
Grayscale(3)
Compose([Grayscale(), PILToTensor(), Grayscale(3)])
Compose([PILToTensor(), Grayscale(3)])
GaussianBlur((3, 7), 1.5)
RandomRotation((25, 25), BILINEAR, center=(10, 12), fill=(9, 8, 7))
RandomAffine((10, 10), None, (0.8, 0.8), (5, 5, -9, -9), BILINEAR, 99, (11, 30))
Compose([ToTensor(), Resize((4, 4), NEAREST), LinearTransformation({MATRIX})])
FiveCrop((20, 25))
Compose([ToTensor(), TenCrop(16, vertical_flip=True)])
Compose([RandomApply([RandomInvert(1), RandomHorizontalFlip(1)], 1), RandomApply([RandomVerticalFlip(1)], 0)])
RandomChoice([RandomInvert(1), RandomHorizontalFlip(1)], [0, 1])
RandomOrder([RandomInvert(1), RandomHorizontalFlip(1)])
Compose([PILToTensor(), RandomPosterize(2, 1), Resize(11, NEAREST)])
"""
FIXED_IN_V2 = """
Compose([Identity(), Grayscale(), RGB(), ToImage(), ToDtype(torch.float32), ToPureTensor()])
Compose([ToImage(), Pad(2, {Image: (1, 2, 3), 'others': 9}), ToDtype({Image: torch.float32}, True)])
Compose([PILToTensor(), ToTensor(), PILToTensor()])
Compose([ToTensor(), GaussianNoise(0.6, 0, clip=False)])
Resize(None, max_size=30)
"""
FIXED = [("v1", text) for text in FIXED_IN_BOTH.splitlines() if text]
FIXED += [("v2", text) for text in (FIXED_IN_BOTH + FIXED_IN_V2).splitlines() if text]

# The others must draw and apply as the native operator that is written out beside them.
DRAWN_IN_BOTH = {
    "RandomResizedCrop(9, (0.2, 0.3), (1, 2))": "RandomResizedCrop(9, scale=(0.2, 0.3), ratio=(1, 2))",
    "RandomCrop(50, None, True, 7)": "RandomCrop(50, pad_if_needed=True, fill=7)",
    "ColorJitter(0.1, 0.3, 0.5, 0.2)": "ColorJitter(brightness=0.1, contrast=0.3, saturation=0.5, hue=0.2)",
    "RandomAffine(0, (0.1, 0.4))": "RandomAffine(0, translate=(0.1, 0.4))",
    "RandomPerspective(0.8, 0.9, NEAREST, 7)": "RandomPerspective(0.8, 0.9, 'nearest', fill=7)",
    "ElasticTransform([90.0, 20.0], [1.0, 2.0], NEAREST, 7)": (
        "ElasticTransform(alpha=(90, 20), sigma=(1, 2), interpolation='nearest', fill=7)"
    ),
    "RandomErasing(0.9, (0.1, 0.2), (2, 3), [7, 8, 9])": (
        "RandomErasing(p=0.9, scale=(0.1, 0.2), ratio=(2, 3), value=(7, 8, 9))"
    ),
    "RandomErasing(value='random')": "RandomErasing(value='random')",
    "AutoAugment(AutoAugmentPolicy.SVHN, BILINEAR, 7)": "AutoAugment('svhn', 'bilinear', fill=7, v2=V2)",
    "RandAugment(3, 6, 8, BILINEAR, 7)": "RandAugment(3, 6, 8, 'bilinear', fill=7, v2=V2)",
    "TrivialAugmentWide(4, BILINEAR, 7)": "TrivialAugmentWide(4, 'bilinear', fill=7, v2=V2)",
    "AugMix(9, 2, 1, 0.4, False, NEAREST, 7)": "AugMix(9, 2, 1, 0.4, False, 'nearest', fill=7, v2=V2)",
}
DRAWN_IN_V2 = {
    "RandomChannelPermutation()": "RandomChannelPermutation()",
    "RandomPhotometricDistort((0.2, 0.4), (1.1, 1.3), (0, 0.5), (0.1, 0.3), 0.8)": (
        "RandomPhotometricDistort((0.2, 0.4), (1.1, 1.3), (0, 0.5), hue=(0.1, 0.3), p=0.8)"
    ),
    "GaussianNoise(0.1, 0.3, False)": "GaussianNoise(mean=0.1, sigma=0.3, clip=False)",
}
DRAWN = [("v1", *pair) for pair in DRAWN_IN_BOTH.items()]
DRAWN += [("v2", *pair) for pair in (DRAWN_IN_BOTH | DRAWN_IN_V2).items()]

ON_TARGETS = [
    "Compose([Pad(5, {Mask: 9, 'others': 1}), CenterCrop(40), ConvertBoundingBoxFormat('CXCYWH')])",
    "Compose([SetClampingMode('hard'), Resize((74, 23), NEAREST), ClampBoundingBoxes(), ClampKeyPoints()])",
    "Compose([RandomHorizontalFlip(1), RandomRotation((30, 30), fill=5)])",
]
TESTED_BY_NAME = {"MixUp", "CutMix", "SanitizeBoundingBoxes", "SanitizeKeyPoints", "UniformTemporalSubsample"}

EXCEPTIONS = {
    "Lambda": "Lambda(abs)",
    "JPEG": "JPEG(50)",
    "RandomResize": "RandomResize(8, 9)",
    "RandomShortestSize": "RandomShortestSize(8)",
    "ScaleJitter": "ScaleJitter((8, 8))",
    "RandomZoomOut": "RandomZoomOut()",
    "RandomIoUCrop": "RandomIoUCrop()",
    "RandomRotation": "RandomRotation(10, expand=True)",
}


def compiled(transform, batch):
    return jax.jit(lambda op, batch: op(batch, key=0))(transform.to_native(), batch)


def as_array(result):
    if isinstance(result, tuple):
        return np.stack([as_array(view) for view in result])
    return np.atleast_3d(result) if isinstance(result, PIL.Image.Image) else np.asarray(result)


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_every_transform_is_traced_here_or_is_a_listed_exception(version):
    texts = [case[1] for case in FIXED + DRAWN if case[0] == version] + ON_TARGETS
    assert transform_names(version) <= names_in(texts) | TESTED_BY_NAME | EXCEPTIONS.keys()


@pytest.mark.parametrize(("version", "text"), FIXED)
def test_the_compiled_operator_gives_forwards_values_and_layout(version, text):
    transform = OURS.make(version, text)
    result = compiled(transform, {"image": PHOTO[None]})["image"]
    tolerance_of(transform).check(result[0], as_array(transform(to_pil(PHOTO))))


@pytest.mark.parametrize(("version", "text", "written_out"), DRAWN)
def test_every_argument_reaches_the_operator(version, text, written_out):
    transform = OURS.make(version, text)
    ours = transform.to_native(channels_last=True)
    while hasattr(ours, "operators"):
        ours = ours.operators[-1]
    expected = eval(written_out, vars(native) | {"V2": version == "v2"})
    for key in range(24):
        results = [op.apply({"image": PHOTO}, op.draw(key, (HEIGHT, WIDTH))) for op in (ours, expected)]
        Tolerance().check(*(result["image"] for result in results))
    # Both versions build the same operator, so v1's is only traced.
    run = jax.jit(lambda op, batch: op(batch, key=0))
    result = (run if version == "v2" else run.eval_shape)(transform.to_native(), {"image": FRAMES[:2]})
    assert result["image"].dtype == np.uint8


@pytest.mark.parametrize(("version", "text"), [case[:2] for case in FIXED + DRAWN if case[0] == "v2"])
def test_every_chain_has_the_same_form_under_x64(version, text):
    def form():
        operator = OURS.make(version, text).to_native()
        return jax.eval_shape(lambda batch: operator(batch, key=0), {"image": FRAMES[:2]})

    with jax.enable_x64():
        wide = form()
    assert wide == form()


def targets_batch():
    image, targets = OURS.given("detection")
    fields = {"masks": targets["masks"].permute(1, 2, 0), "boxes": BOXES, "keypoints": POINTS}
    batch = {
        name: np.asarray(value, np.uint8 if name == "masks" else np.float32) for name, value in fields.items()
    }
    return image, targets, {name: value[None] for name, value in (batch | {"image": PHOTO}).items()}


@pytest.mark.parametrize("text", ON_TARGETS)
def test_masks_boxes_and_keypoints_move_as_in_forward(text):
    transform, (image, targets, batch) = OURS.make("v2", text), targets_batch()
    result, (_, expected) = compiled(transform, batch), transform(image, targets)
    Tolerance(outliers=tolerance_of(transform).mask_outliers).check(
        result["masks"][0], expected["masks"].permute(1, 2, 0)
    )
    np.testing.assert_allclose(result["boxes"][0], expected["boxes"], atol=1e-3)
    np.testing.assert_allclose(result["keypoints"][0], expected["points"], atol=1e-3)


def test_sanitizing_marks_the_rows_that_forward_keeps():
    _, targets, batch = targets_batch()
    for transform in (
        v2.SanitizeBoundingBoxes(8, labels_getter=None),
        v2.SanitizeBoundingBoxes(1, 600, None),
    ):
        valid = compiled(transform, batch)["boxes_valid"][0]
        np.testing.assert_array_equal(batch["boxes"][0][valid], transform(targets["boxes"]))
    valid = compiled(v2.SanitizeKeyPoints(), batch)["keypoints_valid"][0]
    np.testing.assert_array_equal(batch["keypoints"][0][valid], v2.SanitizeKeyPoints()(targets["points"]))


def test_boxes_in_another_format_are_not_moved_as_if_they_were_corners():
    chain = v2.Compose([v2.ConvertBoundingBoxFormat("XYWH"), v2.RandomApply([v2.RandomHorizontalFlip()])])
    with pytest.raises(TypeError, match="RandomHorizontalFlip after ConvertBoundingBoxFormat"):
        chain.to_native()


def test_frames_are_subsampled_as_in_forward():
    transform = v2.UniformTemporalSubsample(3)
    expected = transform(tv_tensors.Video(OURS.planes(FRAMES))).permute(0, 2, 3, 1)
    Tolerance().check(compiled(transform, {"image": FRAMES[None]})["image"][0], expected)


@pytest.mark.parametrize("name", ["MixUp", "CutMix"])
def test_a_chain_may_end_in_mixing(name):
    chain = v2.Compose([v2.ToTensor(), getattr(v2, name)(alpha=1e4, num_classes=5)])
    shades = np.arange(4, dtype=np.uint8)[:, None, None, None] * np.full((4, 20, 20, 3), 51, np.uint8)
    result = compiled(chain, {"image": shades, "label": np.arange(4)})
    assert (result["image"].shape, result["label"].shape) == ((4, 3, 20, 20), (4, 5))
    np.testing.assert_allclose(result["image"].mean((1, 2, 3)), result["label"] @ np.arange(5) / 5, atol=1e-4)
    # So large an alpha fixes the share at a half, of which CutMix loses what falls outside the image.
    assert 0.48 < result["label"][0, 0] < (0.52 if name == "MixUp" else 0.9)


def test_a_choice_of_mixings_is_made_once_for_a_batch():
    choice = v2.RandomChoice([v2.MixUp(num_classes=16), v2.CutMix(num_classes=16)], [1, 2]).to_native()
    batch = {
        "image": np.arange(16, dtype=np.float32)[:, None, None, None] * np.ones((16, 8, 8, 1), np.float32)
    }
    blended = []
    for key in range(200):
        result = choice(batch | {"label": np.arange(16)}, key=key)
        assert result.keys() == {"image", "label"}
        assert np.ptp(np.diag(result["label"])) == 0
        blended.append(bool(np.any(np.asarray(result["image"]) % 1)))
    assert np.mean(blended) == pytest.approx(1 / 3, abs=0.1)


@pytest.mark.parametrize("name", EXCEPTIONS)
def test_a_step_that_cannot_be_traced_is_named(name):
    with pytest.raises(TypeError, match=rf"step 1 \({name}\): (?!it has no native)"):
        OURS.make("v2", f"Compose([CenterCrop(8), {EXCEPTIONS[name]}])").to_native()


def test_the_users_function_is_named_with_the_path_to_it():
    with pytest.raises(TypeError, match=r"step 0 \(RandomApply\): step 1 \(abs\)"):
        T.Compose([T.RandomApply([T.Pad(1), abs])]).to_native()


@pytest.mark.parametrize(
    ("version", "before", "text"),
    [
        ("v1", "Pad(1)", "RandomApply([ToTensor()])"),
        ("v1", "Pad(1)", "RandomOrder([ToTensor(), Pad(1)])"),
        ("v1", "ToPILImage()", "RandomErasing()"),
        ("v1", "PILToTensor()", "Pad(1, (1, 2, 3))"),
        ("v1", "PILToTensor()", "Resize(8, LANCZOS)"),
        ("v1", "PILToTensor()", "RandomRotation(8, BICUBIC)"),
        ("v1", "PILToTensor()", "ToPILImage('HSV')"),
        ("v1", "PILToTensor()", "ConvertImageDtype(torch.int64)"),
        ("v2", "Pad(1)", "RandomCrop(50, 2, True, padding_mode='reflect')"),
    ],
)
def test_an_operator_that_would_be_unfaithful_is_refused(version, before, text):
    OURS.make(version, f"Compose([{before}])").to_native()
    with pytest.raises(TypeError, match="Can't trace"):
        OURS.make(version, f"Compose([{before}, {text}])").to_native()


@pytest.mark.parametrize(("version", "text"), [("v1", "FiveCrop(4)"), ("v2", "Compose([TenCrop(4)])")])
def test_a_loader_calls_a_step_that_gives_several_images(version, text):
    dataset = arrays(2, OURS.make(version, f"Compose([PILToTensor(), {text}])"))
    assert "several images" in DataLoader(dataset, 2).explain().reasons[0]


@pytest.mark.parametrize("text", ["MixUp(num_classes=2)", "SanitizeBoundingBoxes()"])
def test_a_loader_gives_the_datasets_error_for_a_step_that_needs_more_than_an_image(text):
    dataset = arrays(2, OURS.make("v2", f"Compose([ToTensor(), {text}])"))
    with pytest.raises(ValueError, match=r"(labels must be indices|holds no BoundingBoxes)"):
        list(DataLoader(dataset, 2))


@pytest.mark.parametrize("text", ["RandomEqualize()", "RandomPosterize(2)", "RandAugment()", "AugMix()"])
def test_v1s_refusal_of_float_images_holds_in_the_operator(text):
    with pytest.raises(TypeError, match="before ToTensor"):
        compiled(OURS.make("v1", f"Compose([ToTensor(), {text}])"), {"image": FRAMES})


def test_attributes_are_read_as_they_are_now():
    chain = T.Compose([T.CenterCrop(8)])
    chain.transforms[0].size = (6, 7)
    chain.transforms.append(T.ToTensor())
    assert compiled(chain, {"image": FRAMES})["image"].shape == (4, 3, 6, 7)
    assert chain(to_pil(PHOTO)).shape == (3, 6, 7)


def test_augmentation_runs_inside_a_jitted_training_step():
    steps = [T.RandomCrop(32, 4), T.RandomHorizontalFlip(), T.ToTensor(), T.Normalize([0.5], [0.25])]
    augment, model, traces = T.Compose(steps).to_native(), nnx.Linear(3 * 32 * 32, 2, rngs=nnx.Rngs(0)), []

    @nnx.jit
    def train_step(model, augment, batch):
        traces.append(None)
        images = augment(batch)["image"]
        return nnx.value_and_grad(lambda model: jnp.mean(model(images.reshape(4, -1)) ** 2))(model)

    (first, grads), (second, _) = (train_step(model, augment, {"image": FRAMES}) for _ in range(2))
    assert first != second
    assert len(traces) == 1
    assert jnp.abs(grads["kernel"][...]).max() > 0
