import os
import subprocess
import sys
from pathlib import Path


def test_pipelines_on_four_devices():
    flags = {"XLA_FLAGS": "--xla_force_host_platform_device_count=4", "JAX_PLATFORMS": "cpu"}
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "--tb=short",
        Path(__file__).with_name("four_devices.py"),
    ]
    result = subprocess.run(command, env=os.environ | flags, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stdout + result.stderr
