"""Indexes that are busy, private or behind a proxy, and the nightly feed. ortdiff lists, and uv installs."""

import contextlib
import http.client
import http.server
import os
import ssl
import subprocess
import threading
from pathlib import Path

import pytest

from fake_builds import LEAKS_AS_TOLD, fake_numpy, fake_ort, serve_index, write_wheel
from ortdiff.builds.environments.cache import Environments
from ortdiff.builds.index import pip_config
from ortdiff.builds.index.catalog import Catalog
from ortdiff.builds.recipe import Recipe
from ortdiff.builds.resolve import Resolver
from ortdiff.builds.specs import parse_spec
from ortdiff.errors import InputError, OrtdiffError
from ortdiff.results.build import Origin
from ortdiff.system.processes.supervisor import Supervisor
from programs import needs

pytestmark = pytest.mark.linux


@pytest.fixture
def wheels(tmp_path):
    fake_ort(tmp_path / "wheels", "1.22.0")
    fake_numpy(tmp_path / "wheels")
    return tmp_path / "wheels"


@pytest.fixture(autouse=True)
def pip_conf(tmp_path, monkeypatch):
    """Returns a function that writes pip's only settings."""
    for name in list(os.environ):
        if name.startswith(("PIP_", "SSL_CERT_")) or name.upper().endswith(("_CA_BUNDLE", "_PROXY")):
            monkeypatch.delenv(name)
    monkeypatch.setattr(pip_config, "config_files", lambda: [tmp_path / "pip.conf"])
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))

    def write(**settings):
        lines = (f"{name.replace('_', '-')} = {value}" for name, value in settings.items())
        (tmp_path / "pip.conf").write_text("\n".join(["[global]", *lines]))

    write(no_index="true")
    return write


def resolver(say=print, feed=None):
    environments = Environments(Supervisor(), Catalog(say, feed), say, False)
    return environments, Resolver(environments, ["onnxruntime"])


def installed(spec="latest", **options):
    environments, finder = resolver(**options)
    rows = finder.rows(parse_spec(spec, "here", Path()), "here")
    with environments.provide(finder.recipes(rows, "onnxruntime", (), None, False)[0]) as environment:
        return environment.contents


def test_an_index_that_answers_503_twice_works(wheels, pip_conf):
    with serve_index(wheels, busy=2) as (url, asked):
        pip_conf(index_url=url)
        assert installed().version == "1.22.0"
    assert asked.count("/simple/onnxruntime/") == 3


@contextlib.contextmanager
def proxy_to(index):
    """Yields its address. It takes every request to that index, whichever port the request names."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            with contextlib.closing(http.client.HTTPConnection(index.split("/")[2])) as upstream:
                upstream.request(self.command, "/" + self.path.split("/", 3)[3])
                answer = upstream.getresponse()
                self.send_response(answer.status if self.headers["Proxy-Authorization"] else 407)
                for name in ("Content-Type", "Content-Length"):
                    self.send_header(name, answer.headers[name])
                self.end_headers()
                self.wfile.write(answer.read())

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def test_an_index_is_reached_through_the_proxy_in_pip_conf(wheels, pip_conf, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")  # pip's own setting outranks it
    with serve_index(wheels, fault=403) as (forbidding, direct), serve_index(wheels) as (url, _):
        with proxy_to(url) as proxy:
            pip_conf(index_url=forbidding, proxy=f"me:hunter2@{proxy}")
            assert installed().version == "1.22.0"
        with pytest.raises(OrtdiffError, match=r"through the proxy: .*refused") as raised:
            installed("1.23.0")
    assert (direct, "hunter2" in str(raised.value)) == ([], False)


@needs("openssl")
def test_a_folder_of_authorities_and_a_client_certificate_are_used(wheels, pip_conf, tmp_path):
    def make(name, *more):
        command = f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name}"
        subprocess.run([*command.split(), "-keyout", f"{name}.key", "-out", f"{name}.pem", *more], check=True)
        Path(f"{name}.both").write_text(Path(f"{name}.key").read_text() + Path(f"{name}.pem").read_text())

    make("ca", "-addext", "keyUsage=keyCertSign")
    for name in ("server", "client"):
        extensions = ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"]
        make(name, "-CA", "ca.pem", "-CAkey", "ca.key", *extensions)
    (authorities := tmp_path / "authorities").mkdir()
    (authorities / "ca.pem").write_text(Path("ca.pem").read_text())
    subprocess.run(["openssl", "rehash", authorities], check=True)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile="ca.pem")
    tls.verify_mode = ssl.CERT_REQUIRED
    tls.load_cert_chain("server.both")
    with serve_index(wheels, tls=tls) as (url, _):
        pip_conf(index_url=url, cert=authorities)
        with pytest.raises(OrtdiffError, match="unreachable"):
            installed()
        pip_conf(index_url=url, cert=authorities, client_cert=tmp_path / "absent")
        with pytest.raises(OrtdiffError, match="client-cert does not exist"):
            installed()
        pip_conf(index_url=url, cert=authorities, client_cert=tmp_path / "client.both")
        assert installed().version == "1.22.0"


_KEYRING = """#!/bin/sh
case "$*" in
    "get http://127.0.0.1:"*"/simple/ me") echo 'p@ss/word' ;;
    "--mode=creds --output=json get 127.0.0.1:"*) echo '{"username": "me", "password": "p@ss/word"}' ;;
    *) exit 1 ;;
esac
"""


@pytest.mark.parametrize("user", ["me@", ""], ids=["named_user", "any_user"])
def test_the_keyring_gives_the_login(wheels, pip_conf, tmp_path, monkeypatch, user):
    (tmp_path / "keyring").write_text(_KEYRING)
    (tmp_path / "keyring").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    with serve_index(wheels, login="me:p@ss/word") as (url, _):
        pip_conf(index_url=url.replace("//", f"//{user}"), keyring_provider="disabled")
        with pytest.raises(OrtdiffError, match="HTTP 401"):
            installed()
        pip_conf(index_url=url.replace("//", f"//{user}"), keyring_provider="subprocess")
        assert installed().version == "1.22.0"
    written = (path for path in (tmp_path / "cache").rglob("*") if path.is_file() and not path.is_symlink())
    assert [path for path in written if b"%2Fword" in path.read_bytes()] == []


def test_a_platform_without_a_wheel_of_the_pinned_numpy_gets_another(tmp_path, pip_conf):
    fake_ort(tmp_path / "wheels", "1.22.0")
    fake_numpy(tmp_path / "wheels", "2.3.4")
    (tmp_path / "wheels" / "numpy-1.26.4.tar.gz").write_text("It would have to be compiled.")
    pip_conf(no_index="true", find_links=tmp_path / "wheels")
    assert installed().numpy == "2.3.4"


def test_verify_takes_only_ort_from_the_nightly_feed(cli, tmp_path, pip_conf):
    index, feed = tmp_path / "index", tmp_path / "feed"
    fake_numpy(index)
    fake_ort(index, "1.22.0", leak=4000)
    write_wheel(index, "flatbuffers", "25.1", {"flatbuffers.py": ""})
    write_wheel(feed, "flatbuffers", "99.0", {"flatbuffers.py": ""})
    good = "1.50.0.dev20261001001"
    for version in ("1.49.1.dev20261003001", good, "1.50.0.dev20261002001", "1.50.0rc1", "1.50.0"):
        fake_ort(feed, version, leak=0 if version == good else 4000, requires=["flatbuffers"])
    refused = ["flatbuffers", "dev20261002001"]
    with serve_index(index) as (url, _), serve_index(feed, refused=refused) as (nightly, asked):
        pip_conf(index_url=url)
        flags = ("--broken", "1.22.0", "--fixed", "nightly", "--nightly-index", nightly, "--iterations", 1000)
        outcome = cli.measure("verify", cli.scenario(LEAKS_AS_TOLD), *flags)
    assert (outcome.result["conclusion"], outcome.result["cells"][1]["version"]) == ("confirmed", good)
    assert "refuses to hand out 1.50.0.dev20261002001" in outcome.err
    assert all("onnxruntime" in path for path in asked)


def test_a_feed_that_hands_out_nothing_is_named(tmp_path):
    fake_ort(tmp_path / "feed", "1.50.0.dev1")
    with serve_index(tmp_path / "feed", refused=["onnxruntime"]) as (feed, _):  # noqa: SIM117
        with pytest.raises(OrtdiffError, match=r"lists 1\.50\.0\.dev1, but refuses"):
            installed("nightly", feed=feed)


def test_a_worker_looks_again_for_a_build_that_its_cached_list_lacks(tmp_path):
    fake_ort(tmp_path / "feed", "1.50.0.dev1")
    feed = str(tmp_path / "simple")
    (tmp_path / "simple").mkdir()
    (tmp_path / "simple" / "onnxruntime").symlink_to(tmp_path / "feed")
    assert Catalog(print, feed).releases("onnxruntime", nightly=True)
    fake_ort(tmp_path / "feed", "1.50.0.dev2")
    recipe = Recipe(source=Origin.NIGHTLY, package="onnxruntime", version="1.50.0.dev2")
    assert resolver(feed=feed)[1].fitted(recipe).python


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252"])
def test_pips_file_is_read_as_editors_save_it(tmp_path, encoding):
    text = "# f\u00fcr alle\r\n[global]\r\nIndex_URL: http://127.0.0.1:1/own\r\ndefault-timeout=9\r\n"
    (tmp_path / "pip.conf").write_bytes(text.encode(encoding))
    config = pip_config.read_pip_config()
    assert (config.index, config.timeout_s) == ("http://127.0.0.1:1/own", 9)


def test_a_broken_file_never_means_the_public_index(tmp_path):
    (tmp_path / "pip.conf").write_text("index-url = http://me:hunter2@127.0.0.1:1/own")
    with pytest.raises(InputError, match=r"pip\.conf: cannot read pip's settings") as raised:
        pip_config.read_pip_config()
    assert "hunter2" not in str(raised.value)
