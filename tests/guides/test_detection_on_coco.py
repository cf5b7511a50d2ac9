import numpy as np
import pytest

import datarax_compat
from datarax_compat import datasets, tv_tensors
from datarax_compat.transforms import v2
from datarax_compat.utils.data import DataLoader
from tests.guides.blocks import run


def test_the_detection_guide_runs_on_real_images_with_and_without_boxes(real_data, tmp_path, monkeypatch):
    pytest.importorskip("pycocotools")
    (tmp_path / "coco").mkdir()
    (tmp_path / "coco/images").symlink_to(real_data / "coco/val2017")
    (tmp_path / "coco/instances.json").symlink_to(real_data / "coco/annotations/instances_val2017.json")
    monkeypatch.chdir(tmp_path)
    given = {"torch": datarax_compat, "datasets": datasets, "tv_tensors": tv_tensors, "v2": v2}
    names = run("detection", "After", "Detection", DataLoader=DataLoader, **given)
    names = run("detection", "After", "The last batch", **names)
    coco, batch = names["coco"], names["batch"]
    empty = [index for index, id in enumerate(coco.ids) if not coco.coco.getAnnIds(id)]
    assert len(empty) == 2 and not np.any(
        names["collate"]([coco[index] for index in empty])[1]["boxes_valid"].numpy()
    )
    assert names["valid"].tolist() == [True, True, False] and batch["boxes"].shape == (3, 100, 4)
    assert len(coco) < names["counted"] <= len(coco.coco.anns)
