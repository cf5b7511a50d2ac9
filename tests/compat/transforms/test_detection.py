import pytest
import torch
import torchvision

import datarax_compat
from datarax_compat import datasets, tv_tensors
from datarax_compat.transforms import v2
from tests.compat.transforms.sides import OURS, THEIRS, Tolerance, assert_same

REFERENCE = """Compose([
    ToImage(),
    RandomPhotometricDistort(p=0.5),
    RandomZoomOut(fill={Image: (123, 117, 104), "others": 0}, side_range=(1, 2)),
    RandomIoUCrop(),
    RandomHorizontalFlip(),
    SanitizeBoundingBoxes(),
    ToDtype(torch.float32, scale=True),
    ToPureTensor(),
])"""


def assert_same_through_the_reference_pipeline(ours, theirs, seed):
    OURS.seed(seed), THEIRS.seed(seed)
    image, targets = OURS.make("v2", REFERENCE)(*ours)
    their_image, their_targets = THEIRS.make("v2", REFERENCE)(*theirs)
    assert OURS.state() == THEIRS.state()
    assert_same(targets, their_targets, Tolerance(floats=1e-4))
    Tolerance(floats=1, mean=0.5).check(image, their_image)
    return len(targets["boxes"]) < len(ours[1]["boxes"])


def test_generated_boxes_and_masks():
    samples = [side.given("pil detection")[0] for side in (OURS, THEIRS)]
    dropped = [assert_same_through_the_reference_pipeline(*samples, seed) for seed in range(12)]
    assert any(dropped)


def test_real_coco_boxes_and_masks(real_data):
    pytest.importorskip("pycocotools")
    paths = real_data / "coco/val2017", real_data / "coco/annotations/instances_val2017.json"
    ours, theirs = (
        module.wrap_dataset_for_transforms_v2(module.CocoDetection(*paths), ["boxes", "labels", "masks"])
        for module in (datasets, torchvision.datasets)
    )
    annotated = [index for index in range(12) if theirs.coco.getAnnIds(theirs.ids[index])]
    dropped = [assert_same_through_the_reference_pipeline(ours[i], theirs[i], seed=i) for i in annotated]
    assert any(dropped)


def test_an_iou_crop_of_an_inverted_box_has_torchvisions_draws():
    def crop(library, v2, tv_tensors, seed):
        library.manual_seed(seed)
        # Its area is that of some windows but for the sign, so their union is 0.
        boxes = tv_tensors.BoundingBoxes([[1.0, 9, 6, 0]], format="XYXY", canvas_size=(10, 10))
        image, boxes = v2.RandomIoUCrop(sampler_options=[0.5, 1])(library.zeros(1, 10, 10), boxes)
        return tuple(image.shape), boxes.tolist(), library.rand(1).item()

    theirs = [crop(torch, torchvision.transforms.v2, torchvision.tv_tensors, seed) for seed in range(10)]
    assert [crop(datarax_compat, v2, tv_tensors, seed) for seed in range(10)] == theirs
    assert len({shape for shape, _, _ in theirs}) > 1
