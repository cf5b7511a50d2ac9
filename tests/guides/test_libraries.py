import torch.distributed
from torch.testing._internal.distributed.fake_pg import FakeStore

from tests.guides.blocks import assert_agree, run


def test_both_sides_of_the_guide_agree(request):
    torch.distributed.init_process_group("fake", rank=0, world_size=2, store=FakeStore())
    request.addfinalizer(torch.distributed.destroy_process_group)
    after, before = (run("libraries", side) for side in ("After", "Before"))
    for name in ("from_table", "from_shards", "patches", "from_timm", "pooled", "for_the_model", "share"):
        assert len(before[name]) > 1
        assert_agree(after[name], before[name], 1e-6)
    assert sum(len(labels) for _, labels in after["share"]) == -(-len(after["photos"]) // 2)
