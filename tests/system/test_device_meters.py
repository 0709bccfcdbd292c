"""DRM fdinfo, in a stand-in for /proc, and WDDM, in a stand-in for gdi32."""

import ctypes
import os

import pytest

import ortdiff
from fake_builds import fake_ort
from fake_gpu import compile_standin
from ortdiff.system.gpu import any_device, drm, wddm
from ortdiff.units import GIB, KIB, MIB

pytestmark = pytest.mark.linux

RENDER, NPU = "/dev/dri/renderD128", "/dev/accel/accel0"


@pytest.fixture
def open_as(tmp_path, monkeypatch):
    monkeypatch.setattr(drm, "PROC", tmp_path)

    def add(pid, descriptor, device, **fields):
        for folder in ("fd", "fdinfo"):
            (tmp_path / str(pid) / folder).mkdir(parents=True, exist_ok=True)
        (tmp_path / f"{pid}/fd/{descriptor}").symlink_to(device)
        lines = "".join(f"drm-{key.replace('_', '-')}:\t{value}\n" for key, value in fields.items())
        (tmp_path / f"{pid}/fdinfo/{descriptor}").write_text(f"pos:\t0\nflags:\t0100002\n{lines}")

    return add


@pytest.mark.parametrize(
    ("fields", "size"),
    [
        ({"total_system": 100, "total_gtt": "192 KiB", "total_vram0": "3 MiB"}, 100 + 192 * KIB + 3 * MIB),
        ({"total_gtt": "8 MiB", "resident_gtt": "4 MiB", "shared_gtt": "2 MiB", "active_gtt": 9}, 8 * MIB),
        ({"memory_vram": "8 KiB", "memory_gtt": " 4 KiB"}, 12 * KIB),  # as amdgpu did
        ({"memory_vram": "8 KiB", "resident_vram": "8 KiB", "total_vram": "12 KiB"}, 12 * KIB),
        ({"total_memory": "4 KiB", "resident_memory": "4 KiB"}, 4 * KIB),  # the region is named "memory"
        ({"total_cycles_rcs": 7655183225, "cycles_rcs": 28257900, "engine_gfx": "5 ns"}, 0),
    ],
)
def test_each_region_of_a_client_counts_once(open_as, fields, size):
    open_as(1, 3, RENDER, driver="xe", client_id=1, **fields)
    assert drm.drm_bytes_by_pid([1]) == {1: size}


def test_a_client_counts_once_however_many_descriptors_and_processes_have_it(open_as):
    shared = {"driver": "i915", "pdev": "0000:00:02.0", "client_id": 7, "total_system0": 1}
    for pid, descriptor in ((1, 3), (1, 4), (2, 3)):
        open_as(pid, descriptor, RENDER, **shared)
    open_as(2, 4, "/dev/dri/renderD129", **shared | {"pdev": "0000:03:00.0", "total_system0": 20})
    open_as(2, 5, NPU, driver="intel_vpu", client_id=7, total_memory=300)
    open_as(2, 6, "/tmp/notes", total_memory=4000)
    assert drm.drm_bytes_by_pid([1, 2, 3]) == {1: 1, 2: 320, 3: 0}


@pytest.mark.wheels
def test_a_leak_in_fdinfo_is_the_verdict(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(drm, "PROC", tmp_path)
    setup = f"""
        s.proc = HERE / str(os.getpid())
        for name in ("fd", "fdinfo"): (s.proc / name).mkdir(parents=True)
        (s.proc / "fd/9").symlink_to({NPU!r})
    """
    step = """(s.proc / "fdinfo/9").write_text(f"drm-client-id: 1\\ndrm-total-memory: {256 * s.n} KiB\\n")"""
    wheel, options = fake_ort(tmp_path, "1.22.0"), ortdiff.Options(iterations=400)
    (cell,) = ortdiff.run(cli.scenario(step, setup), versions=wheel, options=options).cells
    assert (cell.verdict, cell.signal, cell.memory) == ("leak", "gpu_drm", "gpu")
    assert cell.bytes_per_iteration == 256 * KIB


@pytest.fixture
def windows(tmp_path, monkeypatch):
    def load(on_gpu, on_npu, *flags):
        library = ctypes.CDLL(compile_standin("wddm.c", tmp_path / "gdi32.so", *flags))
        (tmp_path / "held").write_text(f"{os.getpid()} {on_gpu} {on_npu}")
        monkeypatch.setenv("GPU_STATE", str(tmp_path))
        for module in (wddm, any_device):
            monkeypatch.setattr(module, "connect_wddm", lambda: wddm.Wddm(library, library))
        return library

    return load


@pytest.mark.parametrize(("flags", "used"), [((), 7 * GIB + MIB), (("-DWITHOUT_V3",), 7 * GIB)])
def test_video_memory_is_of_both_groups_on_every_adapter(windows, flags, used):
    library = windows(7 * GIB, MIB, *flags)
    assert any_device.sample_wddm([os.getpid(), 1]) == {"gpu_wddm": used, "gpu_free": 5 * GIB}
    assert ctypes.c_int.in_dll(library, "open_handles").value == 0


def test_video_memory_is_taken_off_private_bytes(windows):
    windows(5 * GIB, 0)
    assert wddm.host_sample(os.getpid(), 5 * GIB + MIB, 6 * GIB) == {"rss": MIB, "rss_peak": MIB}
    assert wddm.host_sample(1, GIB, 2 * GIB) == {"rss": GIB, "rss_peak": 2 * GIB}


def test_video_memory_that_private_bytes_cannot_include_hides_none_of_them(windows):
    windows(5 * GIB, 0)
    assert wddm.host_sample(os.getpid(), GIB, 2 * GIB) == {"rss": GIB, "rss_peak": 2 * GIB}
