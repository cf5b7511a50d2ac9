import csv
import functools
import importlib

import numpy as np
import pytest
import torch
import torchvision

import datarax_compat
from tests.ports.pipelines import detection, imagenet_eval
from tests.ports.sides import assert_close


@pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")
def test_coco_gives_torchvisions_images_boxes_and_masks(real_data):
    theirs = detection.loader(real_data, 0)
    ours = importlib.import_module("ported_detection").loader(real_data, 0)
    torch.manual_seed(3)
    datarax_compat.manual_seed(3, like_torch=True)
    boxes = 0
    for mine, other in zip(ours, theirs, strict=True):
        assert_close(mine, other, level=1 / 255)
        boxes += sum(len(target["boxes"]) for target in mine[1])
    assert boxes > 100


def pretrained_resnet():
    hub, safetensors = pytest.importorskip("huggingface_hub"), pytest.importorskip("safetensors.torch")
    try:
        path = hub.hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
    except OSError as error:
        pytest.skip(f"can't download the model: {error}")
    model = torchvision.models.resnet18()
    model.load_state_dict(safetensors.load_file(path))
    return model.eval().to(memory_format=torch.channels_last)


def test_a_pretrained_resnet_predicts_the_same_from_our_batches(real_data, request):
    model = pretrained_resnet()
    # torch's threads spin while they wait for each other, which on a busy machine doubles the cost.
    request.addfinalizer(functools.partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(1)
    datarax_compat.manual_seed(0)

    def predictions(pipeline):
        with torch.inference_mode():
            batches = pipeline.loader(real_data, 0, batch_size=10, first=0)
            return np.concatenate([model(torch.tensor(np.asarray(x))).argmax(1).numpy() for x, _ in batches])

    ours, theirs = predictions(importlib.import_module("ported_imagenet_eval")), predictions(imagenet_eval)
    with open(real_data / "photo-labels.csv", newline="") as file:
        truth = [
            int(row["imagenet_index"]) for row in sorted(csv.DictReader(file), key=lambda row: row["file"])
        ]
    print(f"same top-1 on {np.sum(ours == theirs)} of {len(truth)} photos")
    print(
        f"right on {np.sum(ours == truth)} from our batches and {np.sum(theirs == truth)} from torchvision's"
    )
    assert np.mean(ours == theirs) >= 0.99
    assert np.mean(ours == truth) > 0.7
