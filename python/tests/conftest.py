"""The tests run scripts as a user would, each in a folder of its own. `SWEEPGRID_BINARY` names the command to use."""

import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parent.parent
os.environ.setdefault("SWEEPGRID_BINARY", str(PACKAGE.parent / "target/debug/sweepgrid"))

# `note` shows that a task has begun, and `wait` holds it until the test makes a file.
HELPERS = """
import os, pathlib, time

def note(what):
    with open(os.environ["HOME"] + "/runs", "a") as file:
        file.write(f"{what}\\n")

def wait(name):
    while not pathlib.Path.home().joinpath(name).exists():
        time.sleep(0.02)
"""
POOL = """
apiVersion: sweepgrid.dev/v1alpha1
kind: BackendPool
metadata: {name: here}
spec: {local: {}, limits: {cpu: 4}}
"""


class Folder:
    def __init__(self, path):
        self.path = path
        self.env = {**os.environ, "HOME": str(path), "PYTHONPATH": str(PACKAGE), "PYTHONDONTWRITEBYTECODE": "1"}
        self.seen = 0
        self.write("runs", "")
        self.write("helpers.py", HELPERS)
        self.write("pool.yaml", POOL)

    def write(self, name, text):
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).write_text(textwrap.dedent(text))

    def start(self, script, **options):
        self.write("main.py", "import sweepgrid\nfrom helpers import note, wait\n" + textwrap.dedent(script))
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([sys.executable, "main.py"], cwd=self.path, env=self.env, **pipes | options)

    def prints(self, script):
        process = self.start(script)
        stdout, stderr = process.communicate()
        assert process.returncode == 0, stderr
        return stdout.strip()

    def fails(self, script):
        process = self.start(script)
        stderr = process.communicate()[1]
        assert process.returncode == 1, stderr
        return stderr

    def begun(self):
        """What tasks have noted since the last call."""
        noted = (self.path / "runs").read_text()
        new, self.seen = noted[self.seen :], len(noted)
        return sorted(new.split())

    def processes(self):
        def is_ours(process):
            try:
                return f"HOME={self.path}\0".encode() in (process / "environ").read_bytes()
            except OSError:
                return False

        return [process.name for process in Path("/proc").glob("[0-9]*") if is_ours(process)]

    @staticmethod
    def until(condition):
        end = time.monotonic() + 300
        while not condition():
            assert time.monotonic() < end
            time.sleep(0.02)


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)
