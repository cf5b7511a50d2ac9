import importlib.util
import tempfile
from pathlib import Path

import pytest

from tests.distributed.launch import run_alone


@pytest.mark.skipif(importlib.util.find_spec("ray") is None, reason="install the extra `ray`")
def test_ray_gives_the_local_results_whatever_the_blocks_batches_and_actors():
    # Not `tmp_path`, which is too long for the names of Ray's sockets.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        # Without this file Ray probes the clouds' metadata addresses, even with usage statistics off.
        Path(folder, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        run_alone(
            ["-m", "tests.integrations.on_ray", folder],
            HOME=folder,
            RAY_USAGE_STATS_ENABLED="0",
            RAY_DATA_USAGE_DISABLED="1",
            # Despite its name, this is what keeps Ray from replacing 127.0.0.1 by the machine's address.
            RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
        )
