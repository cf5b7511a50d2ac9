from pathlib import Path

from tests.distributed.launch import run_alone


def test_loaders_on_four_devices():
    checks = Path(__file__).with_name("four_devices.py")
    run_alone(["-m", "pytest", "-q", "--tb=short", checks], JAX_NUM_CPU_DEVICES="4")
