import jax
import numpy as np

from tests.guides.blocks import assert_agree, run


def test_the_introduction_gives_torchs_batch_and_then_trains_on_whole_batches(capsys):
    before, after = (run("../docs/introduction", side) for side in ("Before", "After"))
    for name in ("images", "labels"):
        assert_agree(after[name], before[name], 1e-5, jax.Array)
    assert capsys.readouterr().out.startswith("whole batches")
    assert len(after["losses"]) == 6 and np.isfinite(after["losses"]).all()
