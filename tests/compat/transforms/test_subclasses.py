import collections

import pytest

from tests.compat.transforms.sides import OURS, THEIRS, Tolerance, assert_same

Pair = collections.namedtuple("Pair", "image label")


def own_window(side):
    class TopLeft(side.v1.RandomResizedCrop):
        @staticmethod
        def get_params(img, scale, ratio):
            return 0, 0, 9, int(side.torch.randint(5, 20, ()))

    return TopLeft(8, interpolation=0)


def own_call(side):
    class Twice(side.v1.Compose):
        def __call__(self, img):
            return super().__call__(img), super().__call__(img)

    return Twice([side.v1.RandomCrop(8)])


def own_forward(side):
    class Mirrored(side.v1.RandomCrop):
        def forward(self, img):
            return side.v1.functional.hflip(super().forward(img))

    return Mirrored(8)


def own_v1_operations(side):
    class NoWarps(side.v1.RandAugment):
        def _augmentation_space(self, num_bins, image_size):
            return dict(list(super()._augmentation_space(num_bins, image_size).items())[6:])

    return NoWarps()


def own_v2_operations(side):
    class NoWarps(side.v2.RandAugment):
        _AUGMENTATION_SPACE = dict(list(side.v2.RandAugment._AUGMENTATION_SPACE.items())[6:])

    return NoWarps()


def own_policies(side):
    transform = side.v1.AutoAugment()
    transform.policies = transform.policies[:3]
    return transform


def own_params(side):
    class Tilt(side.v2.RandomRotation):
        def make_params(self, flat_inputs):
            return {"angle": super().make_params(flat_inputs)["angle"] + 45}

    return Tilt(10)


def own_types(side):
    class MasksOnly(side.v2.CenterCrop):
        _transformed_types = (side.tv_tensors.Mask,)

    return MasksOnly(8)


def own_transform(side):
    v2 = side.v2

    class Strip(v2.Transform):
        def __init__(self, most):
            super().__init__()
            self.most = most

        def check_inputs(self, flat_inputs):
            assert v2.has_all(flat_inputs, side.torch.Tensor, str) or len(flat_inputs) == 1

        def make_params(self, flat_inputs):
            return {
                "rows": int(side.torch.randint(5, self.most, ())),
                "columns": v2.query_size(flat_inputs)[1],
            }

        def transform(self, inpt, params):
            return self._call_kernel(v2.functional.crop, inpt, 0, 0, params["rows"], params["columns"])

    return Strip(20)


V2_MAKERS = [own_params, own_types, own_transform]
MAKERS = [own_window, own_call, own_forward, own_v1_operations, own_v2_operations, own_policies, *V2_MAKERS]


@pytest.mark.parametrize("make", MAKERS)
def test_a_users_override_is_honoured_as_in_torchvision(make):
    form = "pil detection" if make in V2_MAKERS else "pil"
    tolerance = Tolerance(outliers=1e-3, mask_outliers=1e-3)
    for seed in range(6):
        OURS.seed(seed), THEIRS.seed(seed)
        assert_same(*(make(side)(*side.given(form)) for side in (OURS, THEIRS)), tolerance)


@pytest.mark.parametrize("make", MAKERS)
def test_a_users_override_is_not_traced_past(make):
    with pytest.raises(TypeError, match=r"overrides|user's own"):
        make(OURS).to_native()


def test_a_subclass_reads_its_fill_by_type_as_in_torchvision():
    assert OURS.make("v2", "Pad(1, fill=(1, 2, 3))")._fill == {"others": [1.0, 2.0, 3.0]}
    assert not hasattr(OURS.make("v2", "Resize(1)"), "_fill")


def test_a_subclass_that_only_fixes_arguments_is_traced():
    class Small(OURS.v2.CenterCrop):
        def __init__(self):
            super().__init__(4)

    assert Small().to_native().output_size((9, 9)) == (4, 4)


@pytest.mark.parametrize(
    "nest",
    [
        lambda x, y: {"z": x, "a": y},
        lambda x, y: Pair(x, [y, None, "text", 3]),
        lambda x, y: collections.OrderedDict(b=[(), {}], a=(y, x)),
        lambda x, y: collections.defaultdict(list, k=[x, y]),
    ],
)
def test_only_the_first_plain_tensor_of_a_nest_is_an_image(nest):
    results = [
        side.v2.CenterCrop(4)(nest(*side.given("uint8"), *side.given("float"))) for side in (OURS, THEIRS)
    ]
    assert_same(*results, Tolerance())


def test_the_callers_containers_are_left_as_they_were():
    image, targets = OURS.given("detection")
    before = dict(targets)
    OURS.v2.Compose([OURS.v2.CenterCrop(9), OURS.v2.SanitizeBoundingBoxes()])(image, targets)
    assert all(targets[name] is value for name, value in before.items())


@pytest.mark.parametrize(
    "text",
    [
        "query_size([Image(torch.ones(3, 4, 5)), Mask(torch.ones(4, 5)), 'text'])",
        "query_size([KeyPoints([[1, 1]], canvas_size=(4, 5))])",
        "query_size([torch.ones(3, 4, 5), PIL.Image.new('L', (4, 5))])",
        "query_size([np.ones((4, 5))])",
        "query_chw([PIL.Image.new('RGBA', (4, 5)), Mask(torch.ones(9, 9))])",
        "query_chw([torch.ones(3, 4, 5), torch.ones(1, 4, 5)])",
        "query_chw([Mask(torch.ones(4, 5))])",
        "[has_any([1, 'a'], float, str), has_any([1], str), has_any([], int), has_any([2], lambda x: x > 1)]",
        "[has_all([1, 'a'], int, str), has_all([1], int, str), has_all([])]",
        "[check_type(Mask(torch.ones(1)), (torch.Tensor,)), check_type(1, (str, callable))]",
        "get_bounding_boxes([1, BoundingBoxes([1, 1, 2, 2], format='XYXY', canvas_size=(4, 5))])",
        "get_bounding_boxes([torch.ones(1, 4)])",
        "get_keypoints([1, KeyPoints([[1, 1]], canvas_size=(4, 5))])",
        "get_keypoints([])",
        "Transform()(torch.ones(1))",
        "MixUp(num_classes=2)({'x': torch.ones(2, 1, 1, 1), 'my_label': 0, 'LABELS': torch.tensor([1, 1])})",
        "MixUp(num_classes=2)({'x': torch.ones(2, 1, 1, 1)})",
        "MixUp(num_classes=2)(torch.ones(2, 1, 1, 1).byte(), torch.tensor([0, 1]))",
        "MixUp(num_classes=2)(torch.ones(2, 1, 1, 1), torch.tensor([0.0, 1.0]))",
        "CutMix(num_classes=2)(torch.ones(3, 1, 1, 1), torch.tensor([0, 1]))",
        "CutMix()(Video(torch.rand(2, 2, 1, 9, 9)), torch.tensor([[0, 1], [1, 0]]))",
    ],
)
def test_questions_about_a_sample_get_torchvisions_answers(text):
    OURS.seed(0), THEIRS.seed(0)
    try:
        expected = THEIRS.make("v2", text)
    except (TypeError, ValueError, RuntimeError) as error:
        with pytest.raises(type(error)):
            OURS.make("v2", text)
    else:
        assert_same(OURS.make("v2", text), expected, Tolerance())
