import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch

import datarax_compat
from datarax_compat._migrate.project import port
from tests.guides.blocks import GUIDES, assert_agree, run, text_of

LEVEL = 1 / 255
RESIZE = 2 * LEVEL + 1e-6


def both(guide):
    return run(guide, "After"), run(guide, "Before")


def test_the_index_lists_every_guide_and_a_test_runs_each():
    guides = {path.stem for path in GUIDES.glob("*.md")} - {"README"}
    assert set(re.findall(r"\]\(([\w-]+)\.md\)", text_of("README"))) == guides
    tests = "".join(path.read_text() for path in (GUIDES.parent / "tests" / "guides").glob("test_*.py"))
    assert set(re.findall(r'(?:run|both)\("([\w-]+)"', tests)) == guides


def test_the_transforms_give_torchvisions_images():
    after, before = both("transforms")
    for name in ("centre", "augmented"):
        assert_agree(after[name], before[name], 0, datarax_compat.Tensor)
    for name in ("image", "mixed"):
        levels = np.abs(np.asarray(after[name]) - before[name].numpy()) * max(after["std"]) / LEVEL
        assert levels.mean() < 0.5, name
    assert_agree(after["soft_labels"], before["soft_labels"], 1e-5)
    assert_agree(after["brightness"], before["centre"].mean(), LEVEL / 2, jax.Array)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_the_loaders_give_torchs_batches_as_jax_arrays():
    after, before = both("loaders")
    for name in ("batches", "captioned"):
        assert_agree(after[name], before[name], RESIZE, jax.Array)
    assert (after["images"].shape, after["images"].dtype) == ((4, 32, 32, 3), jnp.bfloat16)
    assert after["valid"].tolist() == [True, True, True, False]


def test_the_training_loop_gives_torchs_losses_from_its_weights():
    before = run("training-loop", "Before")
    after = run("training-loop", "After", torch_weights=before["torch_weights"])
    assert len(set(before["losses"])) == 3
    np.testing.assert_allclose(after["losses"], before["losses"], rtol=1e-4)


def test_the_training_loops_first_step_is_migrates_and_gives_torchs_losses(tmp_path):
    script, diff = re.findall(r"```(?:python|diff)\n(.*?)```", text_of("training-loop"), re.DOTALL)[:2]
    (tmp_path / "train.py").write_text(script)
    (ported,) = port([tmp_path / "train.py"])
    edits = [sorted(re.findall(r"^[-+]\w.*", text, re.MULTILINE)) for text in (diff, ported.diff)]
    assert edits[0] == edits[1]
    sides = {}, {}
    for source, variables in zip((script, ported.data), sides, strict=True):
        torch.manual_seed(0)
        exec(source, variables)
    assert sides[0]["losses"] == sides[1]["losses"]


def test_the_table_of_methods_is_right_about_both_spellings():
    rows = re.findall(r"^\| `(.+?)` \| `(.+?)` \| (.+) \|$", text_of("training-loop"), re.MULTILINE)
    arrays = {"x": np.random.default_rng(0).random((4, 3, 2, 5), np.float32), "labels": np.arange(4)}
    tensors = {name: torch.tensor(array) for name, array in arrays.items()}
    ours = {"jnp": jnp} | {name: jnp.array(array) for name, array in arrays.items()}
    assert len(rows) == 10
    for theirs, ported, unported in rows:
        expected = eval(theirs, tensors)
        assert_agree(eval(ported, ours), expected, 1e-6)
        if unported.startswith("raises"):
            with pytest.raises((TypeError, AttributeError, ValueError, NotImplementedError)):
                eval(theirs, ours)
        else:
            silently_wrong = eval(theirs, ours)
            with pytest.raises(AssertionError):
                assert_agree(silently_wrong, expected, 1e-6)


def test_detection_and_segmentation_give_torchvisions_targets():
    pytest.importorskip("pycocotools")
    after, before = both("detection")
    for name in ("images", "targets", "stacked", "padded", "scenes", "masks"):
        assert_agree(after[name], before[name], 1e-4 if name in ("targets", "masks") else RESIZE, jax.Array)
    assert 255 in before["masks"]
    logits = torch.randn(4, 5, 64, 64, generator=torch.Generator().manual_seed(0))
    loss = after["pixel_loss"](logits.permute(0, 2, 3, 1).numpy(), after["masks"])
    assert_agree(loss, before["pixel_loss"](logits, before["masks"]), 1e-5)
    boxes, valid = (np.asarray(after["padded"][name]) for name in ("boxes", "boxes_valid"))
    mirrored = boxes[..., [2, 1, 0, 3]] * np.float32([-1, 1, -1, 1]) + np.float32([64, 0, 64, 0])
    assert_agree(after["flipped"]["boxes"], mirrored * valid[..., None], 1e-4)


def test_users_transforms_run_unchanged_and_the_compiled_one_cuts_the_same_hole():
    after, before = both("custom-transforms")
    for name in ("cut", "strip", "strip_boxes"):
        assert_agree(after[name], before[name], 1e-6, datarax_compat.Tensor)
    holes = np.asarray(after["images"] == 0).all(1)
    assert holes.sum((1, 2)).tolist() == [int((before["cut"] == 0).all(0).sum())] * 4 == [64] * 4
    assert len(np.unique(holes, axis=0)) > 1


def test_a_loader_compiles_what_the_table_of_costs_says():
    after = run("custom-transforms", "After")
    T, blur, cutout = after["T"], after["blur"], after["Cutout"]()
    crop, tail = T.RandomCrop(32), [T.ColorJitter(0.4), T.ToTensor(), T.Normalize([0.5], [0.5])]
    stock = T.Compose([crop, *tail])

    def explain(transform):
        return after["DataLoader"](after["datasets"].ImageFolder("photos", transform), 4).explain()

    assert explain(T.Compose([crop, blur, *tail])).jitted == ("brightness", "ToTensor", "Normalize")
    assert explain(T.Compose([crop, *tail[:2], T.Lambda(lambda x: x * 2 - 1)])).jitted[-2:] == ("mul", "sub")
    assert explain(T.Compose([stock, cutout])).jitted == ()
    assert explain(lambda image: [stock(image), stock(image)]).way == "deferred"
    assert explain(after["compiled"]).way == "whole batches"


def test_each_step_down_to_native_keeps_torchs_values():
    after, before = both("dropping-down")
    batch = {"image": before["images"], "label": before["labels"]}
    assert_agree([after["images"], after["in_step"]], [batch["image"]] * 2, 1e-5, jax.Array)
    assert_agree(after["from_loader"], batch, 1e-5)
    assert_agree(after["by_hand"], {**batch, "image": batch["image"].movedim(1, -1)}, 1e-5)
    for name in ("views", "bands"):
        assert_agree(after[name], before[name].movedim(-3, -1), 1e-5)
