import pytest

from tests.compat.transforms.sides import OURS, THEIRS

WRONG_IN_BOTH = """
Compose(Resize(3))
Compose([Resize(3), None])
RandomApply([Resize(3), 5], 1)
RandomChoice(Resize(3))
RandomChoice([Resize(3)], [1, 2])
RandomChoice([Resize(3)], [0])
RandomOrder({Resize(3)})
Lambda(3)
Resize(2.5)
Resize((1, 2, 3))
Resize((8, 8), max_size=20)
Resize(8, max_size=7)
Resize(8, 'linear')
Resize(8, 17)
Resize(8, None)
RandomResizedCrop((1, 2, 3))
RandomResizedCrop(8, 0.5)
RandomResizedCrop(8, ratio=1)
CenterCrop((1, 2, 3))
CenterCrop(None)
FiveCrop((1, 2, 3))
Pad('1')
Pad((1, 2, 3))
Pad(1, 'red')
Pad(1, padding_mode='wrap')
RandomCrop(8, (1, 2, 3))
RandomCrop(8, 1, padding_mode='wrap')
RandomHorizontalFlip('half')
ColorJitter(-1)
ColorJitter((2, 1))
ColorJitter((1, 2, 3))
ColorJitter(hue=0.6)
Grayscale(2)
GaussianBlur(4)
GaussianBlur('five')
GaussianBlur('ab')
CenterCrop('five')
GaussianBlur((3, 3, 3))
GaussianBlur(3, 0)
GaussianBlur(3, (2, 1))
GaussianBlur(3, (1, 2, 3))
GaussianBlur(3, None)
Normalize([0], [0])
RandomRotation(-5)
RandomRotation((1, 2, 3))
RandomRotation((20, 10))
RandomRotation(None)
RandomRotation(5, center=3)
RandomRotation(5, LANCZOS)
RandomAffine(5, 0.1)
RandomAffine(5, (0.1, 2))
RandomAffine(5, scale=(0, 1))
RandomAffine(5, scale=(2, 1))
RandomAffine(5, shear=(1, 2, 3))
RandomPerspective(fill=object())
ElasticTransform([1.0, 2.0, 3.0])
ElasticTransform(None)
ElasticTransform(sigma=['a', 'b'])
RandomErasing(2)
RandomErasing(value='noise')
RandomErasing(value=None)
RandomErasing(scale=0.5)
RandomErasing(scale=(0.5, 2))
RandomSolarize(None, 1)
LinearTransformation(torch.ones(2, 3), torch.ones(2))
LinearTransformation(torch.ones(2, 2), torch.ones(3))
LinearTransformation(torch.ones(2, 2), torch.ones(2).double())
AutoAugment('imagenet')
RandAugment(20, 31)
RandAugment(1.5)
AugMix(11)
"""
WRONG_IN_V1 = """
Resize(None)
Resize(8, 'bilinear')
Pad(1, None)
ColorJitter(None)
RandomChoice([Resize(3)], 1)
ElasticTransform(50)
ElasticTransform(fill=None)
"""
WRONG_IN_V2 = """
Compose([])
RandomApply([Resize(3)], 2)
RandomChoice([Resize(3), Resize(4)], [-1, 2])
RandomHorizontalFlip(1.5)
Resize(None)
RandomResizedCrop(8, (0.1, 0.2, 0.3))
Pad(1.5)
Pad(1, {Mask: 'red'})
RandomPerspective(2)
RandomZoomOut(side_range=(0.5, 2))
RandomZoomOut(side_range=2)
RandomResize(9, 9)
RandomShortestSize([])
ScaleJitter(9)
RandomPhotometricDistort(0.5, p=1)
RandomPhotometricDistort((2, 1), p=1)
RandomPhotometricDistort(hue=(0.6, 0.7), p=1)
Normalize(0.5, 0.5)
ToDtype('float32')
ToDtype(None)
GaussianNoise(sigma=-1)
JPEG(0)
JPEG(True)
JPEG((50, 10))
JPEG((1.0, 2.0))
RandAugment(-1)
MixUp(alpha=0.0)
CutMix(labels_getter='labels')
SanitizeBoundingBoxes(0)
SanitizeBoundingBoxes(min_area=0.5)
SetClampingMode('auto')
"""
WRONG = [("v1", text) for text in (WRONG_IN_BOTH + WRONG_IN_V1).splitlines() if text]
WRONG += [("v2", text) for text in (WRONG_IN_BOTH + WRONG_IN_V2).splitlines() if text]


@pytest.mark.parametrize(("version", "text"), WRONG)
def test_what_torchvision_refuses_at_any_time_is_refused_at_construction_with_its_type(version, text):
    theirs, _ = THEIRS.outcome(version, text, "float", seed=0)
    assert isinstance(theirs, Exception)
    with pytest.raises(type(theirs), match=r"\w+ \w+"):
        OURS.make(version, text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("RandomResizedCrop(8, (1, 0.5))", "scale should be"),
        ("RandomErasing(ratio=(2, 1))", "ratio should be"),
        ("ToDtype({torch.Tensor: torch.float32, Image: torch.float32})", "plain tensors pass through"),
        ("ToDtype({'others': None}, scale=True)(torch.ones(1, 2, 2))", "does nothing"),
        ("RandomErasing(1)(Image(torch.ones(1, 9, 9)), Mask(torch.ones(9, 9)))", "passes its Mask through"),
    ],
)
def test_doubtful_arguments_warn_as_in_torchvision(text, message):
    with pytest.warns(UserWarning):
        THEIRS.make("v2", text)
    with pytest.warns(UserWarning, match=message):
        OURS.make("v2", text)


def test_an_error_in_a_chain_names_the_step_and_its_place():
    chain = OURS.make("v1", "Compose([Resize(8), ToTensor(), Normalize([0.5] * 3, [0.2] * 3)])")
    with pytest.raises(RuntimeError, match=r"2.*Normalize|Normalize.*2"):
        chain(*OURS.given("grey pil"))


def test_an_iou_crop_that_can_never_succeed_ends_with_an_error():
    image, targets = OURS.given("detection")
    with pytest.raises(RuntimeError, match="sampler_options"):
        OURS.v2.RandomIoUCrop(sampler_options=[0.9999], trials=1)(image, targets["boxes"])
