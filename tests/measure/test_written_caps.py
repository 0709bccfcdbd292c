"""Caps that are written as code, read from a module of this process."""

import functools
import importlib.util
import sys
import textwrap

import pytest

from ortdiff.agents.python.scopes import scopes_at
from ortdiff.measure.program.written_caps import written_cap

GLOBAL = """
    import collections, types
    LIMIT, EVICTS, settings = 5000, False, types.SimpleNamespace(most=300)
    it, order, longer = collections.OrderedDict(a=1), ['a'], ['a', 'b']
    def trim():
        while len(it) > LIMIT:
            it.popitem(last=False)
    def put(key, value):
"""
CAPPED = {
    "class": """
        class Cache:
            __slots__ = ("rows", "most")
            def __init__(self, most): self.rows, self.most = [], most
            def put(self, row):
                self.rows.append(row)
                self._evict()
            def _evict(self):
                if self.most is not None and len(self.rows) > self.most:
                    del self.rows[0]
        cache = Cache(5000)
        find = lambda: cache.rows
    """,
    "subclass": """
        import collections
        class LRU(collections.OrderedDict):
            maxsize = 5000
            def __setitem__(self, key, value):
                super().__setitem__(key, value)
                if len(self) > self.maxsize:
                    del self[next(iter(self))]
        cache = LRU()
        cache["a"] = 1
        find = lambda: cache
    """,
    "closure": """
        def memoize(function, most=5000):
            known = {}
            def wrapper(key):
                if key not in known:
                    if len(known) >= most:
                        known.clear()
                    known[key] = function(key)
                return known[key]
            return wrapper
        embed = memoize(str)
        find = lambda: embed.__closure__[1].cell_contents
    """,
    "local": """
        def frames(most):
            recent = []
            while True:
                recent.append(object())
                if len(recent) > most:
                    recent.pop(0)
                yield
        next(stream := frames(5000))
        find = lambda: stream.gi_frame.f_locals["recent"]
    """,
    "attribute of a global": """
        import types
        store = types.SimpleNamespace(rows=[])
        def put(row):
            store.rows.append(row)
            if len(store.rows) > 5 * 10**3:
                store.rows.pop(0)
        find = lambda: store.rows
    """,
}


@pytest.fixture
def cap_in(tmp_path, monkeypatch):
    def read(source, encoding="utf-8"):
        (path := tmp_path / "app.py").write_text(textwrap.dedent(source), encoding, newline="\r\n")
        spec = importlib.util.spec_from_file_location("app", path)
        monkeypatch.setitem(sys.modules, "app", module := importlib.util.module_from_spec(spec))
        spec.loader.exec_module(module)
        return written_cap(functools.partial(scopes_at, id(module.find())))

    return read


@pytest.mark.parametrize("shape", CAPPED)
def test_the_cap_is_found_wherever_the_container_is_kept(cap_in, shape):
    assert cap_in(CAPPED[shape], "utf-8-sig") == 5000


@pytest.mark.parametrize(
    ("body", "cap"),
    [
        ("it[key] = value\nif len(it) > LIMIT: it.popitem(last=False)", 5000),
        ("if len(it) >= settings.most: it.pop(next(iter(it)))\nit[key] = value", 300),
        ("if key not in it: it[key] = value\nif len(it) > LIMIT: it.clear()", 5000),
        ("it.update(value)\ntrim()", 5000),
        ("it[key] = value\nif len(it) > LIMIT: del it[next(iter(it))]; settings.evicted += 1", 5000),
        ("it.append(value)\ndel it[:-LIMIT]", 5000),
        ("it.append(value)\nit[:] = it[-LIMIT:]", 5000),
        ("global it\nit.extend(value)\nif len(it) > 2 * LIMIT: it = it[-LIMIT:]", 10_000),
        ("it[key] = value\nif len(order) > LIMIT: del it[order.pop(0)]", 5000),
        ("it[key] = value\nwhile len(order) > LIMIT: it.pop(order.pop(0))", 5000),
        ("it.append(key)\nif len(order) > LIMIT: order.pop(it.pop(0))", 5000),
        ("it[key] = value\nif len(longer) > LIMIT: del it[longer.pop(0)]", None),
        ("it[key] = value\nif len(order) > LIMIT: order.pop(0)", None),
        ("it[key] = value\nif len(order) > LIMIT: order.clear(); it.popitem()", None),
        ("it[key] = value\nif len(order) > LIMIT: order.pop(0); order.append(it.popitem())", None),
        ("it.append(value)\nlatest = it[-LIMIT:]", None),
        ("it.append(value)\nif len(it) > LIMIT: key.append(it.pop(0))", None),
        ("it.append(value)\nif len(it) > LIMIT: old = it.pop(0); key[old] = 1", None),
        ("it.append(value)\nif len(it) > LIMIT: key += it; it.clear()", None),
        ("it.append(value)\nif len(it) > LIMIT: flush(rows=it); it.clear()", None),
        ("it[key] = value", None),  # nothing calls trim()
        ("it[key] = value\nif EVICTS: trim()", None),
        ("it[key] = value\nif EVICTS and len(it) > LIMIT: it.popitem()", None),
        ("it[key] = value\nif len(it) > LIMIT: print('full')", None),
        ("it[key] = value\nif len(it) > LIMIT:\n  if EVICTS: it.popitem()", None),
        ("it[key] = value\nif len(it) > LIMIT: it.pop(value, None)", None),
        ("it[key] = value\nif len(key) > LIMIT: it.popitem()", None),
        ("it[key] = value\nif len(it) > LIMIT: value.pop()", None),
        ("it[key] = value\nif len(it) > key: it.popitem()", None),
        ("it[key] = value\nif len(it) > 1e999: it.popitem()", None),
        ("it[key] = it[value] = 1\nif len(it) > LIMIT: it.popitem()", None),
        ("it.update(value)\nif len(it) > LIMIT: it.popitem()", None),
        ("for each in value: it[each] = 1\ntrim()", None),  # which may be the program's endless loop
        ("it[key] = value\ntrim()\ndef put_failed(): it[key] = None", None),
    ],
)
def test_only_a_check_that_undoes_every_addition_is_a_cap(cap_in, body, cap):
    source = f"{textwrap.dedent(GLOBAL)}{textwrap.indent(body, '    ')}\nfind = lambda: it\n"
    assert cap_in(source) == cap


def test_a_long_chain_of_branches_ends_in_no_error(cap_in):
    branches = "".join(f"elif key == {number}: pass\n" for number in range(600))
    body = textwrap.indent(f"it[key] = value\ntrim()\nif key: pass\n{branches}", "    ")
    assert cap_in(f"{textwrap.dedent(GLOBAL)}{body}\nfind = lambda: it\n") in (5000, None)


def test_a_bound_is_read_without_running_the_programs_code(cap_in):
    source = """
        class Cache:
            def __init__(self): self.rows = []
            @property
            def most(self): raise SystemExit
            def __getattr__(self, name): raise SystemExit
            def put(self, row):
                self.rows.append(row)
                if len(self.rows) > self.most + self.spare:
                    self.rows.pop(0)
        cache = Cache()
        find = lambda: cache.rows
    """
    assert cap_in(source) is None
