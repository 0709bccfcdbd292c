"""The wheels that one page or folder lists, and the settings of pip's that reach its server."""

import hashlib
import json
import ssl
import subprocess

import pytest

from fake_builds import fake_ort, serve_index
from ortdiff.builds.index.listing import list_wheels
from ortdiff.builds.index.pages import parse_page
from ortdiff.builds.index.pip_config import PipConfig
from ortdiff.builds.index.wheels import Wheel
from ortdiff.errors import OrtdiffError
from programs import needs


def versions_at(index, **settings):
    wheels = list_wheels(f"{index}/onnxruntime/", "onnxruntime", PipConfig(index=index, **settings))
    return [wheel.version for wheel in wheels]


@pytest.mark.parametrize("as_json", [False, True], ids=["html", "json"])
def test_a_page_gives_the_url_the_hash_and_whether_a_wheel_is_yanked(tmp_path, as_json):
    paths = {version: fake_ort(tmp_path, version) for version in ("1.20.0", "1.21.0")}
    with serve_index(tmp_path, as_json=as_json, yanked=["1.20.0"]) as (url, _):
        wheels = list_wheels(f"{url}/onnxruntime/", "onnxruntime", PipConfig())
        assert list_wheels(f"{url}/absent/", "absent", PipConfig()) == []
    assert wheels == [
        Wheel(
            path.name,
            version,
            f"{url.removesuffix('/simple')}/files/{path.name}",
            hashlib.sha256(path.read_bytes()).hexdigest(),
            yanked=version == "1.20.0",
            size=path.stat().st_size if as_json else 0,
        )
        for version, path in paths.items()
    ]


def test_a_folder_is_listed_by_its_page_or_else_by_its_files(tmp_path):
    def urls(path):
        return [wheel.url for wheel in list_wheels(path.as_uri(), "onnxruntime", PipConfig())]

    folder = tmp_path / "my wheels"
    old, new = fake_ort(folder, "1.20.0"), fake_ort(folder, "1.21.0+local")
    assert urls(folder) == [old.as_uri(), new.as_uri()]
    links = [new.name.replace("+", "%2B"), "numpy-1.0-py3-none-any.whl", "onnxruntime-1.0.tar.gz", "../"]
    (folder / "index.html").write_text("".join(f'<a href="{link}">download</a>' for link in links))
    assert urls(folder) == urls(folder / "index.html") == [new.as_uri()]
    assert urls(tmp_path / "absent") == []


def test_a_newer_minor_version_of_the_api_is_read_without_a_warning():
    page = '<meta name="pypi:repository-version" content="1.99"><a href="a.whl">a.whl</a>'
    assert [file.url for file in parse_page(page, "file:///", "a", is_json=False)] == ["file:///a.whl"]


@pytest.mark.parametrize("page", ["<html>", "[]", "{}", json.dumps({"files": [{"size": "large"}]})])
def test_a_malformed_page_is_an_error_of_one_line(page):
    with pytest.raises(ValueError, match=r"\A.+\Z"):
        parse_page(page, "file:///", "onnxruntime", is_json=True)


@pytest.mark.linux
def test_credentials_come_from_the_url_or_else_from_netrc(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    fake_ort(tmp_path, "1.20.0")
    with serve_index(tmp_path, login="me:p@ss") as (url, _):
        with pytest.raises(OrtdiffError, match="HTTP 401"):
            versions_at(url)
        assert versions_at(url.replace("//", "//me:p%40ss@")) == ["1.20.0"]
        (tmp_path / ".netrc").write_text("machine 127.0.0.1 login me password p@ss")
        (tmp_path / ".netrc").chmod(0o600)
        assert versions_at(url) == ["1.20.0"]


@pytest.mark.linux
@needs("openssl")
def test_an_unknown_certificate_needs_pips_cert_or_a_trusted_host(tmp_path):
    fake_ort(tmp_path, "1.20.0")
    command = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=index"
    subprocess.run([*command.split(), "-addext", "subjectAltName=IP:127.0.0.1"], cwd=tmp_path, check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "cert.pem", tmp_path / "key.pem")
    with serve_index(tmp_path, tls=tls) as (url, _):
        with pytest.raises(OrtdiffError, match="CERTIFICATE_VERIFY_FAILED"):
            versions_at(url)
        assert versions_at(url, cert=str(tmp_path / "cert.pem")) == ["1.20.0"]
        assert versions_at(url, trusted_hosts=("127.0.0.1",)) == ["1.20.0"]
