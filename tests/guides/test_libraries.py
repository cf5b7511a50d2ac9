from tests.guides.blocks import assert_agree, run


def test_both_sides_of_the_guide_agree():
    after, before = (run("libraries", side) for side in ("After", "Before"))
    for name in ("from_table", "from_shards", "patches", "for_the_model"):
        assert len(before[name]) > 1
        assert_agree(after[name], before[name], 1e-6)
