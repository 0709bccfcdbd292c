"""A file in C, C++, Java or JavaScript as the target."""

import codecs
import os
from pathlib import Path

import pytest

from programs import JAVA, NODE, needs, only_on_path, reported, require, tree_of, write

pytestmark = [pytest.mark.wheels, pytest.mark.linux]

# Each reports its ORT, a word from a file beside it, one from the working directory, and its argument.
C = r"""#include <onnxruntime/core/session/onnxruntime_c_api.h>
#include <stdio.h>
#include <stdlib.h>
#include "word.h"
int main(int argc, char **argv) {
  char *text = malloc(16);
  fscanf(fopen("here.txt", "r"), "%15s", text);
  printf("saw %s %s %s %s\n", OrtGetApiBase()->GetVersionString(), WORD, text, argv[1]);
  return 1;
}
"""
CPP = r"""#include "onnxruntime_cxx_api.h"
#include <iostream>
#include <thread>
int main() {
  std::thread([] { std::cout << "saw " << Ort::GetVersionString() << std::endl; }).join();
  return 1;
}
"""
ESM = """#!/usr/bin/env node
import * as ort from "onnxruntime-node";
import { readFileSync } from "node:fs";
import util from "../lib/util.cjs";
import beside from "beside";
const text = readFileSync("here.txt", "utf8");
console.log("saw", ort.env.versions.node, util.version, beside, text, process.argv[2]);
process.exit(1);
"""
APP = """package demo.app;
import ai.onnxruntime.OrtEnvironment;
import java.nio.file.*;
/* public class NotThis { void main( */
public class Service {
  static class Runner {
    public static void main(String[] args) throws Exception {
      String version = OrtEnvironment.getEnvironment().getVersion();
      String text = Files.readString(Path.of("here.txt"));
      System.out.println(String.join(" ", "saw", version, Words.WORD, text, args[0]));
      System.exit(1);
    }
  }
}
"""
needs_c = needs("c++", "micromamba")


def as_on_windows(text):
    return codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode()


@needs_c
def test_c_finds_its_header_its_data_and_its_arguments(cli, tmp_path):
    write({"my src/APP.C": as_on_windows(C), "my src/word.h": '#define WORD "beside"', "here.txt": "here"})
    before = tree_of(tmp_path)
    outcome = cli.run("my src/APP.C", "--iterations", 70, "--", "{iterations};$HOME")
    assert reported(outcome) == ["1.22.0 beside here 70;$HOME"]
    assert tree_of(tmp_path) == before


@needs_c
def test_cpp_in_a_matrix_beside_other_kinds_of_target(cli):
    matrix = 'scenarios = ["a/app.cpp", "b/app.cpp", "run_loop"]\niterations = 70'
    write({"a/app.cpp": CPP, "b/app.cpp": "int main() { return undeclared; }", "matrix.toml": matrix})
    outcome = cli.run("matrix.toml")
    good, bad, python = outcome.result["cells"]
    assert "saw 1.22.0" in good["traceback"]
    assert (bad["scenario"], bad["verdict"], outcome.code) == ("b/app.cpp", "error", 125)
    assert "b/app.cpp:1:21: error:" in bad["reason"]
    assert python["iterations"] == 70


@needs("node", "npm")
def test_javascript_gets_the_build_and_not_the_installed_copy(cli, tmp_path):
    write(
        {
            "app/Main.MJS": as_on_windows(ESM.partition("\n")[2]),
            "lib/util.cjs": 'exports.version = require("onnxruntime-node").env.versions.node;',
            "app/node_modules/onnxruntime-node/index.js": 'throw new Error("the installed copy");',
            "node_modules/onnxruntime-node/index.js": 'throw new Error("the installed copy");',
            "node_modules/beside/index.js": 'module.exports = "beside";',
            "here.txt": "here",
        }
    )
    before = tree_of(tmp_path)
    outcome = cli.run("app/Main.MJS", "--", "x", versions=",".join(NODE))
    assert reported(outcome) == [f"{version} {version} beside here x" for version in NODE]
    assert {cell["build"]["package"] for cell in outcome.result["cells"]} == {"onnxruntime-node"}
    assert tree_of(tmp_path) == before
    assert f"onnxruntime-node {NODE[0]}" in cli("envs").out

    write({"app/main.mjs": ESM})
    warm = cli.run(None, "--", "node", "app/main.mjs", "y", versions=NODE[0], **only_on_path("node"))
    assert reported(warm) == [f"{NODE[0]} {NODE[0]} beside here y"]


@needs("node", "npm")
def test_a_script_works_on_its_own_folder_as_in_a_plain_run(cli):
    script = """
    const fs = require("fs");
    if (fs.existsSync(__dirname + "/inbox/a")) fs.renameSync(__dirname + "/inbox/a", __dirname + "/done");
    console.log("saw", require("onnxruntime-node").env.versions.node);
    process.exit(1);
    """
    write({"app/move.js": script, "app/inbox/a": "the only one"})
    assert reported(cli.run("app/move.js", versions=NODE[1])) == [NODE[1]]
    assert Path("app/done").read_text() == "the only one"


@needs("node", "npm")
def test_rows_are_the_releases_that_npm_has(cli):
    write({"app.js": "process.exit(1)"})
    # Without a driver no build is installed, so this costs only the list.
    outcome = cli.run("app.js", "--providers", "cuda", versions="1.17..1.19", CUDA_VISIBLE_DEVICES="")
    versions = [cell["version"] for cell in outcome.result["cells"]]
    assert versions == ["1.17.0", "1.17.3", "1.18.0", "1.19.0", "1.19.2"]
    cell = cli.run("app.js", versions="1.17.1").cell  # a release of Python's only
    assert (cell["verdict"], cell["reason"]) == ("unavailable", "npm has no onnxruntime-node 1.17.1.")
    assert "did you mean '1.17.3'" in cli.run("app.js", versions="1.17.9").err


@needs("node", "npm")
def test_the_users_npm_settings_choose_the_registry(cli, tmp_path):
    write({"app.js": "1", ".npmrc": "offline=true\ncache=./empty"})
    outcome = cli.run("app.js", versions="latest", ORTDIFF_CACHE=str(tmp_path / "cache"))
    assert outcome.code == 125
    assert "npm could not list onnxruntime-node (code ENOTCACHED" in outcome.err


@needs("javac", "mvn")
def test_java_is_compiled_with_the_classes_beside_it(cli, tmp_path):
    words = 'package demo.app; class Words { static final String WORD = "beside"; }'
    write({"demo/app/repro.JAVA": as_on_windows(APP), "demo/app/Words.java": words, "here.txt": "here"})
    before = tree_of(tmp_path)
    outcome = cli.run("demo/app/repro.JAVA", "--", "x", versions=JAVA)
    assert reported(outcome) == [f"{JAVA} beside here x"]
    assert outcome.cell["build"]["package"] == "com.microsoft.onnxruntime:onnxruntime"
    assert tree_of(tmp_path) == before

    write({"Bad.java": "class Bad { public static void main(String[] a) { missing(); } }"})
    cell = cli.run("Bad.java", versions=JAVA, **only_on_path("java", "javac")).cell
    assert cell["reason"] == "It does not compile: Bad.java:1: error: cannot find symbol"


@needs("node", "npm")
def test_a_node_server_takes_a_load_in_python(cli):
    server = """
    require("onnxruntime-node");
    require("http").createServer((_, reply) => reply.end("ok")).listen(process.argv[2], "127.0.0.1");
    """
    load = "import sys, urllib.request as r; r.build_opener(r.ProxyHandler({})).open(sys.argv[1]); print('x')"
    write({"server.cjs": server, "load.py": load})
    flags = ("--load", "{python} load.py http://127.0.0.1:{port}/", "--count", "x", "--iterations", 3)
    assert cli.run("server.cjs", *flags, "--", "{port}", versions=NODE[1]).cell["iterations"] == 3


@pytest.mark.parametrize(
    ("name", "present", "cure"),
    [
        ("app.js", [], "no node on PATH; install Node.js"),
        ("app.js", ["node"], "no npm on PATH; install Node.js"),
        ("App.java", [], "no java or javac on PATH; install a JDK"),
        ("App.java", ["java", "javac"], "no mvn on PATH; install Maven"),
        ("app.cc", [], "no c++ on PATH; install a compiler"),
    ],
)
def test_a_missing_toolchain_is_unavailable(cli, tmp_path, name, present, cure):
    require(*present)
    write({name: "class App { public static void main(String[] a) {} }"})
    variables = only_on_path(*present) | {"ORTDIFF_CACHE": str(tmp_path / "cache"), "CXX": ""}
    outcome = cli.run(name, versions="latest", **variables)
    assert (outcome.cell["verdict"], outcome.code) == ("unavailable", 125)
    assert cure in outcome.cell["reason"]


@pytest.mark.parametrize(
    ("name", "content", "flags", "message"),
    [
        ("app.c", "int main() {}".encode("utf-16"), [], "saved as UTF-16"),
        ("app.cc", " \n", [], "it is empty"),
        ("Lib.java", "class Lib { /* void main( */ }", [], "no main method"),
        ("app.js", "1", ["--prepare", "true"], "only a command"),
        ("app.js", "1", ["--with", "pillow"], "this is a Node program"),
        ("app.js", "1", ["--versions", "nightly"], "takes releases only"),
        ("app.js", "1", ["--", "{iteration}"], "did you mean 'iterations'"),
    ],
)
def test_mistakes_are_refused(cli, name, content, flags, message):
    write({name: content})
    outcome = cli("run", os.path.abspath(name), *flags)
    assert (outcome.code, outcome.err.count("\n")) == (2, 1)
    assert message in outcome.err
