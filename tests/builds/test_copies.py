"""Nothing that is done in a copy reaches the user's files."""

import json
import os
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from ortdiff.builds.environments.local_code import copy_tree
from ortdiff.measure.program.libraries import with_libraries
from ortdiff.results.build import Binding
from ortdiff.results.measurement import Checks, Library
from ortdiff.targets.launch.copies import files_to_copy
from ortdiff.targets.options import Options
from ortdiff.targets.request import make_request
from ortdiff.targets.target import Command
from programs import JAVA, NODE, needs, reported, tree_of, write

pytestmark = pytest.mark.linux
LARGE = bytes(5_000_000)
OVERWRITES = """
import numpy as np, onnxruntime as ort
from onnxruntime.datasets import get_example
sess = ort.InferenceSession(get_example("sigmoid.onnx"))
open("model.bin", "wb").write(b"optimised"); open("small.bin", "wb").write(b"optimised")
for i in range(30000): sess.run(None, {"x": np.random.rand(3, 4, 5).astype(np.float32)})
"""
# Run in app/, it reads, overwrites and deletes through each kind of way.
SPOILS = """set -e
seen=$(cat absolute relative shelf/kept loop/own many/0)
for file in model.bin absolute relative dangling shelf/kept shelf/new loop/own .git/HEAD
do echo x > $file; done
rm -r many/* shelf/other
test "$(cat own)" = x
echo saw $seen
"""
# On a busy disk, deleting those files can take longer than a verdict of "no growth" does.
TO_ITS_END = ("--duration", "600")


def once(line):
    """A later start finds the copy spoilt. The failure at the end has the output stored."""
    return f"test -e seen || ({line}) > seen; cat seen; exit 1"


@pytest.fixture
def app(tmp_path, monkeypatch):
    write(
        {
            "app/model.bin": LARGE,
            "app/own": "d ",
            "app/inner": "a ",
            "app/.git/HEAD": "",
            "app/spoil.sh": SPOILS,
        }
    )
    write(
        {"outside": "b ", "store/kept": "c ", "store/other": ""} | {f"app/many/{n}": "e" for n in range(5001)}
    )
    monkeypatch.chdir("app")
    links = {"absolute": tmp_path / "app/inner", "relative": "../outside", "shelf": tmp_path / "store"}
    for name, target in (links | {"dangling": tmp_path / "not-yet", "loop": "."}).items():
        Path(name).symlink_to(target)


@pytest.mark.wheels
def test_a_program_overwrites_a_large_file_in_its_copy_alone(cli, tmp_path):
    write({"app.py": OVERWRITES, "model.bin": LARGE, "small.bin": bytes(1_000_000)})
    before = tree_of(tmp_path)
    cell = cli.run(None, "--prepare", "true", "--", "{python}", "app.py").cell
    assert cell["verdict"] in ("clean", "bounded"), cell["reason"]
    assert tree_of(tmp_path) == before


@pytest.mark.wheels
def test_no_way_leads_out_of_the_copy_of_prepare(cli, app, tmp_path):
    before = tree_of(tmp_path)
    by_variable = "{python} -c \"import os; open(os.environ['PWD'] + '/made', 'w')\""
    flags = (*TO_ITS_END, "--prepare", by_variable, "--", "sh", "-c", once("sh spoil.sh"))
    assert reported(cli.run(None, *flags, PWD=os.getcwd())) == ["a b c d e"]
    assert tree_of(tmp_path) == before


def test_no_way_leads_out_of_the_copy_of_a_python_project(app, tmp_path, tmp_path_factory):
    write({"spoil.sh": SPOILS.replace("loop/", "")})  # a build backend would follow it for ever
    before = tree_of(tmp_path)
    copy = copy_tree(Path.cwd(), tmp_path_factory.mktemp("copy"))
    assert subprocess.check_output(["sh", "spoil.sh"], cwd=copy, text=True) == "saw a b c d e\n"
    assert tree_of(tmp_path) == before


@needs("git")
def test_a_git_worktree_gets_a_repository_of_its_own(tmp_path, tmp_path_factory):
    def git(folder, *words):
        who = ("-c", "user.name=a", "-c", "user.email=a@example.com")
        return subprocess.check_output(["git", *who, *words], cwd=folder, text=True)

    git(".", "init", "-q", "main")
    git("main", "commit", "-q", "--allow-empty", "-m", "first")
    git("main", "worktree", "add", "-q", "../branch")
    before = tree_of(tmp_path)
    copy = copy_tree(tmp_path / "branch", tmp_path_factory.mktemp("copy"))
    git(copy, "commit", "-q", "--allow-empty", "-m", "second")
    assert git(copy, "log", "--format=%s").split() == ["second", "first"]
    assert tree_of(tmp_path) == before


@pytest.mark.wheels
@needs("node", "npm")
def test_no_way_leads_out_of_the_copy_of_an_npm_project(cli, app, tmp_path):
    start = once("rm ../data/a && echo x > ../node_modules/above/index.js && sh spoil.sh")
    needed = {"onnxruntime-node": "1.15.1", "local": f"file:{tmp_path}/local"}
    local = {"name": "local", "version": "1.0.0", "scripts": {"prepare": "touch built"}}
    write({"package.json": json.dumps({"dependencies": needed, "scripts": {"start": start}})})
    write({"../local/package.json": json.dumps(local), "../data/a": ""})
    write({"../node_modules/above/index.js": ""})
    before = tree_of(tmp_path)
    assert reported(cli.run(None, *TO_ITS_END, "--", "npm", "start", versions=NODE[1])) == ["a b c d e"]
    assert tree_of(tmp_path) == before


@pytest.mark.wheels
@needs("javac", "mvn")
def test_no_way_leads_out_of_the_copy_of_a_maven_project(cli, app, tmp_path):
    name = "<groupId>demo</groupId><artifactId>{}</artifactId><version>1</version>".format
    pom = "<project><modelVersion>4.0.0</modelVersion>{}</project>".format
    own = "<artifactId>app</artifactId><!-- com.microsoft.onnxruntime -->"
    write({"../pom.xml": pom(name("parent") + "<packaging>pom</packaging>"), "../data/a": ""})
    write(
        {
            "pom.xml": pom(f"<parent>{name('parent')}</parent>{own}"),
            "start.sh": once("rm ../data/a && sh spoil.sh"),
        }
    )
    before = tree_of(tmp_path)
    assert reported(cli.run(None, *TO_ITS_END, "--", "sh", "start.sh", versions=JAVA)) == ["a b c d e"]
    assert tree_of(tmp_path) == before


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("load('../models/a.onnx')", {"a.onnx", "a.data"}),
        ("path.join(__dirname, '..', '..', 'models', name)", {"a.onnx", "a.data"}),
        ("const up = path.resolve(__dirname, '../..'); load(`${up}/models/a.onnx`)", {"a.onnx", "a.data"}),
        ("require('../../shared/util')", {"util.js", "settings.json"}),
        ("load('models/a.onnx')", set()),
    ],
)
def test_what_a_project_names_beside_it_is_copied(tmp_path, code, expected):
    write({"app/src/main.js": code, "models/a.onnx": "", "models/a.data": "", "unrelated/file": ""})
    write({"shared/util.js": "require('../settings')", "settings.json": "{}"})
    command = Command(words=("npm", "start"), binding=Binding.NODE, project=str(tmp_path / "app"))
    files = files_to_copy(command, tmp_path / "app").files
    assert {path.name for path in files if path.is_relative_to(tmp_path)} == {"main.js", *expected}


@pytest.mark.wheels
def test_copies_that_do_not_fit_are_refused_before_anything_starts(cli, tmp_path):
    with open("weights.bin", "wb") as file:
        file.truncate(shutil.disk_usage(tmp_path).free * 2 // 5)  # it takes no room; one copy would fit
    if (
        subprocess.run(["cp", "--reflink=always", "weights.bin", "trial"], capture_output=True).returncode
        == 0
    ):
        pytest.skip("needs a file system without reflinks")
    outcome = cli.run(None, "--prepare", f"touch {tmp_path}/started", "--", "true", versions="1.21.0,1.22.0")
    assert outcome.code == 125
    assert all(words in outcome.err for words in ("for 2 builds", "weights.bin", "TMPDIR"))
    assert not Path("started").exists()


def test_a_library_that_prepare_did_not_replace_is_not_taken_for_the_build(tmp_path):
    write({"app/libonnxruntime.so": "old"})
    os.chdir("app")
    request = make_request(["true", "{version}"], "1.22.0", None, Options(prepare="true"))
    spec = SimpleNamespace(
        target=request.targets[0],
        provider=SimpleNamespace(library=None),
        recipe=SimpleNamespace(version="1.22.0"),
    )
    library = copy_tree(Path.cwd(), tmp_path / "copy") / "libonnxruntime.so"

    def whose():
        return with_libraries(Checks(), [str(library)], spec, tmp_path / "build", library.parent).library

    assert whose() is Library.USERS_FOLDER
    library.write_text("downloaded")
    assert whose() is Library.BINDING
