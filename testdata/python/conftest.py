"""Tests of the installed wheel, for scripts/test-wheel. JAX is on hlocc, with four devices."""

import os
import subprocess
import sys
import textwrap

import pytest

os.environ["JAX_PLATFORMS"] = "hlocc"
os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=4"


@pytest.fixture
def python(tmp_path):
    """Runs a program in a process of its own, and gives what it printed."""

    def run(program, **variables):
        environment = {**os.environ, "XLA_FLAGS": "", **variables}
        (tmp_path / "program.py").write_text(textwrap.dedent(program))
        return subprocess.check_output(
            [sys.executable, "program.py"], env=environment, cwd=tmp_path, text=True, timeout=300
        ).strip()

    return run
