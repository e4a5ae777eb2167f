"""What a release offered is still there, and what users stored with it still opens."""

import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize("script", ["check.py", "stored/open_all.py"])
def test_a_released_program_and_its_files_still_work(shared_dir, script):
    if not (path := shared_dir / "released" / script).is_file():
        pytest.skip(f"{script} is not available")
    root = Path(__file__).parents[1]
    done = subprocess.run([sys.executable, path], cwd=root, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
