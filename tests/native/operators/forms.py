"""One sample in the forms that torchvision and the operators take, and the ways to run an operator on it."""

import jax
import numpy as np
import torch
from PIL import Image
from torchvision import tv_tensors

from native._core.fields import expose
from native._core.modes import Batched
from native.functional import Planes
from tests.images import to_pil

torch.set_num_threads(1)


def annotations(height, width):
    """A mask of labelled blocks, and boxes and keypoints. Some reach to the edges, and beyond."""
    mask = (np.arange(height)[:, None] // 5 * 7 + np.arange(width) // 4).astype(np.uint8)
    boxes = [[2, 3, 15.5, 20], [0, 0, width, height], [11, 9.25, 26, 12], [-4, 5, width + 3, 17]]
    keypoints = [[[0, 0], [7.5, 11.25]], [[width - 1, height - 1], [20, 3]], [[-2, 5], [9, height + 4]]]
    return {"mask": mask, "boxes": np.float32(boxes), "keypoints": np.float32(keypoints)}


def for_torchvision(pixels, path, fields=None):
    image = to_pil(pixels) if path == "pillow" else torch.tensor(for_us(pixels, path).array).permute(2, 0, 1)
    sample = {"image": image if path == "pillow" else image.contiguous()}
    if fields:
        size = pixels.shape[:2]
        sample["mask"] = tv_tensors.Mask(fields["mask"])
        sample["boxes"] = tv_tensors.BoundingBoxes(fields["boxes"], format="XYXY", canvas_size=size)
        sample["keypoints"] = tv_tensors.KeyPoints(fields["keypoints"], canvas_size=size)
    return sample


def for_us(pixels, path):
    return Planes.of(pixels / np.float32(255) if path == "float32" else pixels, pillow=path == "pillow")


def channels_last(image):
    """A PIL image, a tensor, a list of them, or one of our results, as `(..., H, W, C)`."""
    if isinstance(image, list):
        return np.stack([channels_last(view) for view in image])
    if isinstance(image, torch.Tensor):
        return np.moveaxis(image.numpy(), -3, -1)
    return np.atleast_3d(np.array(image)) if isinstance(image, Image.Image) else np.asarray(image)


def run_jitted(operator, samples, params):
    """Each sample's result from one compiled call on their batch, with each one's `params` put in."""

    def stack(*leaves):
        stacked = np.stack(leaves)
        return stacked.astype(jax.dtypes.canonicalize_dtype(stacked.dtype))

    run = jax.jit(lambda batch, drawn: expose(operator._run(batch, drawn, Batched())))
    batch = jax.device_get(run(jax.tree.map(stack, *samples), jax.tree.map(stack, *params)))
    return [{name: value[row] for name, value in batch.items()} for row in range(len(samples))]
