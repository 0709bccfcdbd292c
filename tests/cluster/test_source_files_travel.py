"""What is sent to a worker for a source file or a project."""

from pathlib import Path

import pytest

from ortdiff.builds.recipe import Recipe
from ortdiff.cluster.file_transfer import Packer, receive, unpack
from ortdiff.errors import InputError
from ortdiff.results.build import Origin
from ortdiff.targets.cells import CellSpec
from ortdiff.targets.options import Options
from ortdiff.targets.request import make_request
from programs import write


def spec_of(target):
    request = make_request(target, "latest", None, Options())
    return CellSpec(
        id="cell",
        target=request.targets[0],
        recipe=Recipe(source=Origin.INDEX, package="onnxruntime", version="1.22.0"),
        provider=request.providers[0],
        settings={},
        limits=request.limits,
        seed=0,
    )


def sent(spec):
    manifest = Packer().pack(spec)
    for place, sha256 in manifest.hashes.items():
        receive(sha256, "upload", Path(manifest.origins[place]).read_bytes())
        receive(sha256, "upload", b"")
    return sorted(manifest.hashes), unpack(spec, manifest)[0].target


def test_a_source_file_takes_along_the_files_that_it_names():
    files = {"src/app.js": "require('./util'); 'a.onnx'", "src/util.js": '"./b.json"', "src/b.json": "1"}
    write(files | {"a.onnx": "model", "src/unnamed.js": "2", ".env": "3"})
    places, target = sent(spec_of("src/app.js"))
    assert places == sorted([*files, "a.onnx"])
    assert target.command.source == str(Path(target.path, "src", "app.js"))


def test_a_project_is_refused():
    write({"package.json": '{"dependencies": {"onnxruntime-node": "1.20.1"}}'})
    with pytest.raises(InputError, match="cannot travel"):
        sent(spec_of(["npm", "start"]))
