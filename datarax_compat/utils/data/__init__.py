"""`torch.utils.data`: datasets, samplers and the loader."""

from datarax_compat.utils.data import _utils, dataloader, dataset, distributed, sampler  # noqa: F401
from datarax_compat.utils.data._block_sampler import BlockShuffleSampler
from datarax_compat.utils.data._bucket_sampler import BucketSampler
from datarax_compat.utils.data._mixture_sampler import MixtureSampler
from datarax_compat.utils.data._pad_collate import PadCollate
from datarax_compat.utils.data.dataloader import DataLoader, default_collate, default_convert, get_worker_info
from datarax_compat.utils.data.dataset import (
    ChainDataset,
    ConcatDataset,
    Dataset,
    IterableDataset,
    StackDataset,
    Subset,
    TensorDataset,
    random_split,
)
from datarax_compat.utils.data.distributed import DistributedSampler
from datarax_compat.utils.data.sampler import (
    BatchSampler,
    RandomSampler,
    Sampler,
    SequentialSampler,
    SubsetRandomSampler,
    WeightedRandomSampler,
)

__all__ = [
    "BatchSampler",
    "BlockShuffleSampler",
    "BucketSampler",
    "ChainDataset",
    "ConcatDataset",
    "DataLoader",
    "Dataset",
    "DistributedSampler",
    "IterableDataset",
    "MixtureSampler",
    "PadCollate",
    "RandomSampler",
    "Sampler",
    "SequentialSampler",
    "StackDataset",
    "Subset",
    "SubsetRandomSampler",
    "TensorDataset",
    "WeightedRandomSampler",
    "default_collate",
    "default_convert",
    "get_worker_info",
    "random_split",
]
