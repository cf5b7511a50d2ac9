import itertools
import runpy
from pathlib import Path

import numpy as np
import pytest

from tests.native.sources.shards.server import server  # noqa: F401

SCRIPT = Path(__file__).parents[2] / "examples" / "captioned_shards.py"


@pytest.mark.filterwarnings("error:These shards")
def test_a_stopped_run_goes_on_as_an_unbroken_one(tmp_path, server):  # noqa: F811
    example = runpy.run_path(str(SCRIPT))
    example["write_shard"](server.folder / "web.tar", 60)
    patterns = [server.url + "web.tar", example["write_shard"](tmp_path / "curated.tar", 15)]

    def run(name, count=None):
        (tmp_path / name).mkdir(exist_ok=True)
        return list(itertools.islice(example["batches"](tmp_path / name, patterns), count))

    whole = run("whole")
    assert {images.shape for _, images, _ in whole} == {(8, 3, *size) for size in example["BUCKETS"]}
    captions = [caption for _, _, captions in whole for caption in captions]
    assert 0.6 < np.mean([caption.startswith("web") for caption in captions]) < 0.8
    # The batch that a run stops in has no checkpoint, so it comes again.
    first_epoch = sum(epoch == 0 for epoch, _, _ in whole)
    broken = (
        run("broken", 3)[:-1] + run("broken", first_epoch - 1)[:-1] + run("broken", 3)[:-1] + run("broken")
    )
    np.testing.assert_equal(
        *([(epoch, np.asarray(images), texts) for epoch, images, texts in each] for each in (broken, whole))
    )
