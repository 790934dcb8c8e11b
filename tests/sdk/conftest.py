import os
import shutil
import subprocess
import sys
import sysconfig

import pytest


@pytest.fixture
def shell(tmp_path):
    """Runs a line as a user of this installation would, in an empty folder."""
    if sys.platform == "win32" or not shutil.which("cc"):
        pytest.skip("needs a POSIX shell and a C compiler")
    path = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]

    def run(line):
        done = subprocess.run(
            ["sh", "-ec", line],
            cwd=tmp_path,
            env=os.environ | {"PATH": path},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run
