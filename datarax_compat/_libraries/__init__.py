"""Adapters that let other libraries work with this package's tensors, workers and ranks.

No library is imported for this. Each adapter runs once the program has imported the module that it is for.
"""

from datarax_compat._importing import when_imported
from datarax_compat._libraries import (
    for_accelerate,
    for_albumentations,
    for_einops,
    for_hugging_face,
    for_lightning,
    for_torch,
    for_webdataset,
)


def install() -> None:
    when_imported(
        {
            "accelerate.data_loader": for_accelerate.keep_loaders,
            "albumentations.core.composition": for_albumentations.seed_for_each_sample,
            "albumentations.core.transforms_interface": for_albumentations.seed_for_each_sample,
            "datasets.iterable_dataset": for_hugging_face.adapt_streams,
            "datasets.utils._dill": for_hugging_face.hash_modules_by_name,
            "einops._backends": for_einops.add_backend,
            **for_lightning.ADAPTERS,
            "torch": for_torch.note_seed,
            "torch.utils.data": for_torch.add_bases,
            "torch.utils.data._utils.collate": for_torch.add_collation,
            "torchvision.transforms.v2._transform": for_torch.convert_leaves,
            "webdataset.filters": for_webdataset.stack_tensors,
            "webdataset.utils": for_webdataset.split_shards,
        }
    )
