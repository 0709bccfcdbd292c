"""Tiny wheels that import as onnxruntime, and an index on loopback, for tests of what surrounds ORT."""

import base64
import contextlib
import hashlib
import http.server
import json
import re
import threading
import zipfile

_MODULE = """
import os
assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
__version__ = {version!r}
LEAK = {leak!r}

class SessionOptions:
    pass

class InferenceSession:
    def set_providers(self): pass
    def run(self): pass

def get_available_providers():
    return ["CPUExecutionProvider"]

def get_build_info():
    return "git-commit-id={commit}"
"""


def write_wheel(folder, name, version, files, requires=()):
    folder.mkdir(parents=True, exist_ok=True)
    stem = f"{name.replace('-', '_')}-{version}"
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    metadata += "".join(f"Requires-Dist: {requirement}\n" for requirement in requires)
    files = files | {
        f"{stem}.dist-info/METADATA": metadata,
        f"{stem}.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    record = f"{stem}.dist-info/RECORD"
    path = folder / f"{stem}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as archive:
        for member, text in (files | {record: "".join(f"{f},,\n" for f in [*files, record])}).items():
            archive.writestr(zipfile.ZipInfo(member), text)
    return path


def fake_ort(folder, version, leak=0, commit="abc1234", requires=()):
    """A scenario reads `ort.LEAK` to learn how many bytes this build should lose."""
    module = _MODULE.format(version=version, leak=leak, commit=commit)
    return write_wheel(folder, "onnxruntime", version, {"onnxruntime/__init__.py": module}, requires)


def fake_numpy(folder, version="1.26.4"):
    files = {"numpy/__init__.py": f"__version__ = {version!r}", "numpy/random.py": "seed = id"}
    return write_wheel(folder, "numpy", version, files)


LEAKS_AS_TOLD = "if ort.LEAK: lose(ort.LEAK)"


@contextlib.contextmanager
def serve_index(
    folder, *, as_json=False, yanked=(), login=None, hashes=True, fault=None, tls=None, busy=0, refused=()
):
    """Yields the index's URL, and the list of the paths that it was asked for.

    `tls` is the server's SSL context, for an index on HTTPS. The first `busy` requests for each path get
    503, and the files whose names hold one of `refused` are listed but get 401.
    """
    asked = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            name = self.path.strip("/").rpartition("/")[2]
            wheels = sorted(folder.glob(f"{name.replace('-', '_')}-*.whl"))
            if fault == "slow":
                self.rfile.read(1)  # until the client gives up
            elif asked.count(self.path) <= busy:
                self.reply(503, b"", "text/plain")
            elif name.endswith(".whl") and any(part in name for part in refused):
                self.reply(401, b"", "text/plain")
            elif fault:
                self.reply(fault, b"", "text/plain")
            elif (
                login
                and self.headers["Authorization"] != "Basic " + base64.b64encode(login.encode()).decode()
            ):
                self.reply(401, b"", "text/plain")
            elif name.endswith(".whl"):
                self.reply(200, (folder / name).read_bytes(), "application/octet-stream")
            elif not wheels:
                self.reply(404, b"", "text/plain")
            else:
                page, kind = _page(wheels, as_json, yanked)
                self.reply(200, page if hashes else re.sub(rb"#sha256=\w+", b"", page), kind)

        do_HEAD = do_GET

        def reply(self, status, body, kind):
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body if self.command == "GET" else b"")

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}/simple", asked
        finally:
            server.shutdown()


def _page(wheels, as_json, yanked):
    files = [
        {
            "filename": wheel.name,
            "url": f"../../files/{wheel.name}",
            "hashes": {"sha256": hashlib.sha256(wheel.read_bytes()).hexdigest()},
            "size": wheel.stat().st_size,
            "yanked": wheel.name.split("-")[1] in yanked,
        }
        for wheel in wheels
    ]
    if as_json:
        page = {"meta": {"api-version": "1.0"}, "name": "onnxruntime", "files": files}
        return json.dumps(page).encode(), "application/vnd.pypi.simple.v1+json"
    links = (
        f'<a href="{f["url"]}#sha256={f["hashes"]["sha256"]}"{" data-yanked" * f["yanked"]}>wheel</a>'
        for f in files
    )
    return "".join(links).encode(), "text/html"
