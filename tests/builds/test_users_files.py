"""Saving and pruning leave the user's files as they were."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from ortdiff.storage import write_atomically
from programs import tree_of, write


@pytest.mark.linux
def test_a_file_that_is_replaced_keeps_its_mode_and_its_link():
    write({"result": "old"})
    Path("result").chmod(0o600)
    Path("link").symlink_to("result")
    write_atomically(Path("link"), b"new")
    assert (Path("result").read_text(), Path("result").stat().st_mode & 0o777) == ("new", 0o600)
    assert sorted(os.listdir()) == ["link", "result"]


def test_a_read_only_file_is_not_replaced(monkeypatch):
    write({"baseline": "old"})
    Path("baseline").chmod(0o444)
    monkeypatch.setattr(
        os, "access", lambda path, _: bool(os.stat(path).st_mode & 0o200)
    )  # root may write all
    with pytest.raises(PermissionError):
        write_atomically(Path("baseline"), b"new")
    assert (os.listdir(), Path("baseline").read_text()) == (["baseline"], "old")


@pytest.mark.linux
def test_a_log_behind_standard_output_keeps_its_lines():
    write({"log": "earlier\n"})
    code = "from ortdiff.storage import *; write_atomically(Path('/dev/stdout'), b'report')"
    with open("log", "a") as log:
        subprocess.run([sys.executable, "-c", code], stdout=log, check=True)
    assert Path("log").read_text() == "earlier\nreport"


def test_pruning_a_cache_in_the_users_folder_removes_only_what_ortdiff_made(cli, tmp_path):
    theirs = ("projects/thesis/a.tex", "envs/onnxruntime-1.20.1/python", "uv/notes", "transfers/list")
    write({f"home/{name}": "mine" for name in theirs})
    before = tree_of(tmp_path / "home")
    ours = ("projects/0123456789abcdef", "envs/onnxruntime-1.20.1-py3.11-0123456789abcdef")
    ours += ("envs/onnxruntime-node-1.22.0", "envs/com.microsoft.onnxruntime.onnxruntime_gpu-1.20.0-cuda")
    write({f"home/{name}/file": "" for name in ours})
    assert "Removed 3" in cli("envs", "--prune", ORTDIFF_CACHE=str(tmp_path / "home")).out
    assert before.items() <= tree_of(tmp_path / "home").items()
    assert not any(Path("home", name).exists() for name in ours)
