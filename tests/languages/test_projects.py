"""A command or a source file in an npm or a Maven project, whose own ORT gives way."""

import json
import zipfile
from pathlib import Path

import pytest
from packaging.version import Version

from ortdiff.builds.specs import select
from ortdiff.targets.java.pom import pin_ort
from ortdiff.targets.options import Options
from ortdiff.targets.request import make_request
from programs import JAVA, NODE, needs, reported, tree_of, write

SERVER = """
const wrapper = require("wrapper");
const word = require("fs").readFileSync(process.argv[2], "utf8");
console.log("saw", require("onnxruntime-node").env.versions.node, wrapper, word);
process.exit(1);
"""
MAIN = """package demo;
public class Main {
  public static void main(String[] args) throws Exception {
    String jar = ai.onnxruntime.OrtEnvironment.class.getResource("OrtEnvironment.class").getPath();
    String version = ai.onnxruntime.OrtEnvironment.getEnvironment().getVersion();
    String word = org.apache.commons.lang3.StringUtils.reverse("rehto");
    System.out.println("\\nsaw " + version + " " + jar.contains("onnxruntime-" + version) + " " + word);
    System.exit(1);
  }
}
"""
POM = """<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>demo</groupId><artifactId>app</artifactId><version>1</version>
  <properties>
    <ort.version>1.15.1</ort.version>
    <maven.compiler.source>11</maven.compiler.source><maven.compiler.target>11</maven.compiler.target>
  </properties>
  <dependencies>
    <dependency>
      <groupId>com.microsoft.onnxruntime</groupId><artifactId>onnxruntime_gpu</artifactId>
      <version>${ort.version}</version>
    </dependency>
    <dependency>
      <groupId>org.apache.commons</groupId><artifactId>commons-lang3</artifactId><version>3.12.0</version>
    </dependency>
  </dependencies>
</project>
"""


def package(**keys):
    return json.dumps({"name": "app", "version": "1.0.0"} | keys)


@pytest.fixture
def npm_project(monkeypatch):
    """It pins ORT, and so does a package that it uses. That one's ORT is a stand-in, to save the download."""
    write(
        {
            "app/package.json": package(
                dependencies={"onnxruntime-node": "1.15.1", "wrapper": "file:../wrapper"},
                scripts={"start": "node server.js ../models/word.txt"},
            ),
            "app/server.js": SERVER,
            "app/node_modules/onnxruntime-node/index.js": 'throw new Error("the installed copy");',
            "wrapper/package.json": package(
                name="wrapper", dependencies={"onnxruntime-node": f"file:{Path('old').absolute()}"}
            ),
            "wrapper/index.js": 'module.exports = require("onnxruntime-node").env.versions.node;',
            "old/package.json": package(name="onnxruntime-node"),
            "old/index.js": 'throw new Error("the pinned release");',
            "models/word.txt": "outside",
        }
    )
    monkeypatch.chdir("app")


@pytest.mark.wheels
@pytest.mark.linux
@needs("node", "npm")
@pytest.mark.parametrize("words", [["--", "npm", "start"], ["server.js", "--", "../models/word.txt"]])
def test_every_package_of_an_npm_project_gets_the_build(cli, npm_project, tmp_path, words):
    before = tree_of(tmp_path)
    outcome = cli.run(None, *words, versions=",".join(NODE))
    assert reported(outcome) == [f"{version} {version} outside" for version in NODE]
    assert tree_of(tmp_path) == before


@pytest.mark.wheels
@pytest.mark.linux
@needs("javac", "mvn")
def test_a_maven_project_is_built_anew_against_the_build(cli, tmp_path):
    source = "src/main/java/demo/Main.java"
    write({"pom.xml": POM, source: MAIN, "target/classes/demo/Main.class": "stale"})
    with zipfile.ZipFile("old-all.jar", "w") as jar:
        jar.writestr("ai/onnxruntime/OrtEnvironment.class", "of another release")
    before = tree_of(tmp_path)
    command = ("--", "java", "-cp", f"{tmp_path}/target/app-1.jar:target/dependency/*", "demo.Main")
    assert reported(cli.run(None, *command, versions=JAVA)) == [f"{JAVA} true other"]
    assert tree_of(tmp_path) == before
    write({"pom.xml": POM.replace("1.15.1", JAVA).replace("onnxruntime_gpu", "onnxruntime")})
    before = tree_of(tmp_path)
    assert reported(cli.run(source, versions="current")) == [f"{JAVA} true other"]
    assert tree_of(tmp_path) == before
    cell = cli.run(None, "--", "java", "-jar", "old-all.jar", versions=JAVA).cell
    assert cell["verdict"] == "unavailable"
    assert "old-all.jar holds another ONNX Runtime" in cell["reason"]


def test_no_dependency_of_a_pom_can_bring_its_own_ort():
    write({"pom.xml": POM})
    pin_ort(Path("pom.xml"), "onnxruntime", "1.22.0")
    text = "".join(Path("pom.xml").read_text().split())
    ort = "<groupId>com.microsoft.onnxruntime</groupId><artifactId>onnxruntime"
    assert f"<dependency>{ort}</artifactId><version>1.22.0</version>" in text
    assert f"<dependency>{ort}_gpu" not in text
    assert text.count(f"<exclusion>{ort}") == 2


PINNED = {"package.json": package(dependencies={"onnxruntime-node": "1.20.1"})}
OTHERS = {"package.json": package(dependencies={"express": "4"})}


@pytest.mark.parametrize(
    ("files", "words", "prepare", "expected"),
    [
        (PINNED, ["npm", "start"], (), ("javascript", "Node", ".")),
        (PINNED, ["sh", "start.sh"], (), ("javascript", "Node", ".")),
        (PINNED, ["npm", "start"], "npm ci", ("javascript", None, None)),
        (PINNED, ["python", "app.py"], (), ("python", None, None)),
        (PINNED, ["streamlit", "run", "app.py"], (), ("python", None, None)),
        ({"package.json": "{"}, ["sh", "start.sh"], (), ("javascript", None, None)),
        (OTHERS, ["node", "."], (), ("javascript", "Node", ".")),
        (OTHERS | {"package-lock.json": "{}"}, ["node", "."], (), ("javascript", None, None)),
        (OTHERS | {"yarn.lock": "onnxruntime-node@1"}, ["node", "."], (), ("javascript", "Node", ".")),
        (
            {"a/package.json": PINNED["package.json"], "a/x.js": ""},
            ["node", "a/x.js"],
            (),
            ("javascript", "Node", "a"),
        ),
        ({"a/pom.xml": POM}, ["java", "-jar", "a/target/app.jar"], (), ("java", "Java", "a")),
        ({"pom.xml": POM}, ["mvn", "exec:java"], (), ("java", "Java", ".")),
        ({"pom.xml": POM}, ["java", "-cp", "onnxruntime-{version}.jar", "A"], (), ("java", None, None)),
        ({"go.mod": ""}, ["sh", "start.sh", "{ort_lib}"], (), ("go", None, None)),
        ({"Cargo.toml": ""}, ["env", "A={ort_lib}", "./start.sh"], (), ("rust", None, None)),
        ({}, ["sh", "start.sh"], "dotnet build", ("csharp", None, None)),
        ({}, ["sh", "start.sh"], (), (None, None, None)),
    ],
)
def test_what_a_command_is_taken_for(tmp_path, files, words, prepare, expected):
    write(files)
    command = make_request(words, "latest", None, Options(prepare=prepare)).targets[0].command
    project = command.project and Path(command.project).relative_to(tmp_path.resolve()).as_posix()
    assert (command.language, command.binding, project) == expected


CATALOG = {
    "package.json": package(dependencies={"onnxruntime-node": "catalog:ml"}),
    "pnpm-workspace.yaml": "catalogs:\n  ml:\n    onnxruntime-node: 1.21.0",
}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (PINNED, "1.20.1"),
        ({"package.json": package(dependencies={"onnxruntime-node": "~1.20.0"})}, "1.20.1"),
        (
            OTHERS | {"package-lock.json": '{"node_modules/onnxruntime-node": {"version": "1.21.0"}}'},
            "1.21.0",
        ),
        (OTHERS | {"yarn.lock": 'onnxruntime-node@^1.17.0:\r\n  version "1.21.0"'}, "1.21.0"),
        (OTHERS | {"pnpm-lock.yaml": "packages:\n\n  onnxruntime-node@1.21.0:"}, "1.21.0"),
        (OTHERS | {"node_modules/onnxruntime-node/package.json": package(version="1.21.0")}, "1.21.0"),
        (CATALOG, "1.21.0"),
    ],
)
def test_the_current_release_of_an_npm_project(files, expected):
    write(files)
    (term,) = make_request(["npm", "start"], "current", None, Options()).versions
    assert select(term, map(Version, ["1.20.0", "1.20.1", "1.21.0", "1.22.0"])) == [Version(expected)]


@pytest.mark.wheels
@pytest.mark.linux
@needs("node", "npm")
def test_a_dependency_from_pnpms_catalog(cli):
    manifest = package(dependencies={"onnxruntime-node": NODE[1], "is-number": "catalog:"})
    script = 'console.log("saw", require("is-number/package.json").version); process.exit(1)'
    write({"package.json": manifest, "pnpm-workspace.yaml": "catalog:\n  is-number: 7.0.0", "a.js": script})
    assert reported(cli.run("a.js", versions="current")) == ["7.0.0"]


def test_a_broken_package_json_is_refused(cli):
    write({"package.json": '{"dependencies": {"onnxruntime-node": "1.20.1",}}'})
    outcome = cli("run", "--", "npm", "start")
    assert outcome.code == 2
    assert "package.json: not valid JSON" in outcome.err
