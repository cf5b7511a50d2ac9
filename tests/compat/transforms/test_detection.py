import pytest
import torchvision

from datarax_compat import datasets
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
