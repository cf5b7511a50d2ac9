"""Facts about other libraries: which need torch, make models or make their own loaders."""

import re

from datarax_compat._migrate.names import OURS, Dotted

TRAINERS = ("accelerate", "deepspeed", "fastai", "ignite", "lightning", "pytorch_lightning")
_MODELS = (*TRAINERS, "apex", "clip", "lpips", "open_clip", "peft", "torchmetrics", "xformers")
_DATA = ("ffcv", "kornia", "lightly", "litdata", "mmcv", "mmengine", "monai", "torchaudio", "torchdata")
_DOMAINS = ("detectron2", "timm", "torch_geometric", "torch_xla", "torchio", "torchtext")
_NEED_TORCH = (*_MODELS, *_DATA, *_DOMAINS, "albumentations.pytorch")

_OWN_LOADER = f"Make a {OURS}.DataLoader of the dataset in its place"
_LOADERS = {
    ("timm", "create_loader"): f"{_OWN_LOADER}, and give the dataset its transform.",
    ("webdataset", "WebLoader"): f"{_OWN_LOADER}, with batch_size=None if the stream is batched already.",
}


def is_jax(path: Dotted) -> bool:
    return path[0] in ("equinox", "flax", "haiku", "jax", "optax")


def needs_torch(path: Dotted) -> bool:
    """Whether importing it imports torch."""
    return path[0] in _NEED_TORCH or ".".join(path[:2]) in _NEED_TORCH or is_model(path)


def is_model(path: Dotted) -> bool:
    """Whether it makes, loads or trains a torch model."""
    if any(part.startswith(("Flax", "TF")) for part in path):
        return False
    if path[0] == "timm":
        return len(path) > 1 and path[1] not in ("data", "utils", "__version__")
    if path[0] in ("diffusers", "transformers"):
        return any(re.search(r"Model|Pipeline|Trainer$|Autoencoder|[a-z0-9]For[A-Z]", part) for part in path)
    if path[0] in ("clip", "open_clip"):
        return path[-1].startswith(("create_model", "load"))
    for_data = any(re.search(r"[Dd]ata|[Tt]okeniz|transform|seed", part) for part in path[1:])
    return path[0] in _MODELS and not for_data


def own_loader(path: Dotted) -> str:
    """For a function or class that makes a loader of its own, what to do about it. Otherwise empty."""
    if fix := _LOADERS.get((path[0], path[-1])):
        return fix
    if path[0] in ("diffusers", "transformers") and path[-1].endswith("Trainer"):
        return f"Override get_train_dataloader to return a {OURS}.DataLoader."
    return f"{_OWN_LOADER}." if needs_torch(path) and re.search(r"(Loader|_loader)$", path[-1]) else ""
