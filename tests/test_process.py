"""The package shares a process, and a machine, with other code."""

import shutil
import threading
import tracemalloc
from pathlib import Path

import bambi as bmb
import psutil
import pytest
from helpers import line, run_python
from threadpoolctl import threadpool_info, threadpool_limits

import bambi_pzy
from bambi_pzy import compare_families, memory
from bambi_pzy.core.numerics.linalg import serial_blas


def test_the_import_changes_one_attribute_and_keeps_other_wrappers():
    code = """
import functools, bambi as bmb, bambi.interpret.effects as effects
calls = []
for name in ("_set_family", "predict"):
    def wrap(method):
        @functools.wraps(method)
        def wrapper(*args, **kwargs):
            calls.append(method.__name__)
            return method(*args, **kwargs)
        return wrapper
    setattr(bmb.Model, name, wrap(getattr(bmb.Model, name)))
before = [(owner, dict(vars(owner))) for owner in (bmb.Model, effects, bmb.interpret)]
import bambi_pzy
print([k for owner, old in before for k, v in vars(owner).items() if old.get(k) is not v])
model = bmb.Model("log_light ~ log_te", bambi_pzy.load_data("stars_cyg"), family="pzy")
model.predict(model.fit())
print(calls)
"""
    assert run_python(code).splitlines() == ["['_set_family']", "['_set_family', 'predict']"]


def test_a_change_to_one_kernel_reaches_cached_callers_in_other_files(tmp_path):
    package = tmp_path / "bambi_pzy"
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(bambi_pzy.__file__).parent / "core", package / "core", ignore=ignored)
    (package / "__init__.py").touch()
    header = "from bambi_pzy.core.numerics.compilation import kernel\n"
    caller = "from .inner import inner\n@kernel\ndef outer():\n    return inner()\n"
    (package / "core/outer.py").write_text(header + caller)
    code = "from bambi_pzy.core.outer import outer; print(outer(), len(outer.stats.cache_hits))"
    for value, expected in [(1, "1 0"), (1, "1 1"), (22, "22 0")]:
        (package / "core/inner.py").write_text(f"{header}@kernel\ndef inner():\n    return {value}")
        assert run_python(code, cwd=tmp_path).strip() == expected


def test_overlapping_fits_give_blas_its_threads_back():
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    entered, first_left = threading.Event(), threading.Event()

    @serial_blas()
    def second():
        entered.set()
        first_left.wait()

    with threadpool_limits(2):
        before, thread = threads(), threading.Thread(target=second)
        with serial_blas():
            thread.start()
            entered.wait()
            during = threads()
        first_left.set()
        thread.join()
        assert (during, threads()) == ({1}, before)
        assert 2 in before


@pytest.mark.skipif(not psutil.LINUX, reason="these limits are Linux's")
@pytest.mark.parametrize(("resource", "usage"), [("RLIMIT_AS", "vms"), ("RLIMIT_DATA", "data")])
def test_the_guard_heeds_ulimit(resource, usage):
    process, resource = psutil.Process(), getattr(psutil, resource)
    old = process.rlimit(resource)
    process.rlimit(resource, (getattr(process.memory_info(), usage) + 2 * 10**8, old[1]))
    try:
        assert memory.require_memory(1000, 5000, 1) == 4 * 10**7
        with pytest.raises(MemoryError, match=r"need 0.4 GB, and 0.2 GB are free"):
            memory.require_memory(1000, 50_000, 1)
    finally:
        process.rlimit(resource, old)


@pytest.mark.skipif(not psutil.LINUX, reason="these limits are Linux's")
@pytest.mark.parametrize(
    "files",
    [
        {
            "self": "0::/pod/job",
            "pod/job/memory.max": "max",
            "pod/job/memory.current": "1",
            "pod/memory.max": "9000",
            "pod/memory.current": "5000",
            "pod/memory.stat": "anon 3000\nfile 1900\nshmem 1000\ninactive_file 300\n"
            "active_file 600\nslab_reclaimable 100",
        },
        {
            "self": "5:cpu:/\n4:memory:/docker/abc",
            "memory/memory.limit_in_bytes": "9000",
            "memory/memory.usage_in_bytes": "5000",
            "memory/memory.stat": "active_file 7\ntotal_active_file 600\ntotal_inactive_file 400",
        },
    ],
)
def test_the_guard_heeds_a_containers_limit(files, tmp_path, monkeypatch):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(memory, "MEMBERSHIP", tmp_path / "self")
    monkeypatch.setattr(memory, "CGROUPS", tmp_path)
    assert memory.available_memory() == 5000


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"draws": 10**10}, MemoryError, "100 rows need"),
        ({"families": ["t", "vonmises"]}, ValueError, "cannot include 'vonmises'"),
    ],
)
def test_compare_families_refuses_before_it_fits(arguments, error, message, monkeypatch):
    monkeypatch.setattr(bmb.Model, "fit", lambda *_, **__: pytest.fail("a fit began"))
    with pytest.raises(error, match=message):
        compare_families("y ~ x", line(), **arguments)


@pytest.mark.parametrize(
    ("formulas", "names"), [(["y ~ x"], None), (["y ~ x"], ["mu"]), (["y ~ x", "sigma ~ x"], None)]
)
def test_the_guard_allows_for_what_prior_predictive_takes(formulas, names, monkeypatch):
    model = bmb.Model(bmb.Formula(*formulas), line(5000), family="pzy")
    model.build()
    model.prior_predictive(2, names)  # compiles
    tracemalloc.start()
    model.prior_predictive(1000, names)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    monkeypatch.setattr(memory, "available_memory", lambda: 0.9 * peak)
    with pytest.raises(MemoryError):
        model.prior_predictive(1000, names)
    monkeypatch.setattr(memory, "available_memory", lambda: peak)
    model.prior_predictive(1000, names)
