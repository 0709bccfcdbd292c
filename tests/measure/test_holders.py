"""What holds a growing heap, in real processes."""

import textwrap

import pytest

pytestmark = [pytest.mark.wheels, pytest.mark.linux]

SETUP = """
    import asyncio, collections, functools, queue
    global kept
    kept = []
    class Service:
        def __init__(self): self.history = {}
    class Slotted:
        __slots__ = ("rows",)
    s.service, s.slotted, s.jobs, s.nested = Service(), Slotted(), queue.Queue(), {"old": []}
    class Tree:
        def __init__(self, left=None, right=None): self.left, self.right = left, right
    s.Tree, s.trees = Tree, {}
    s.slotted.rows, s.timings = [], []
    s.recent = collections.deque(maxlen=50_000)
    s.frames, s.inbox = queue.Queue(50_000), asyncio.Queue(50_000)
    @functools.lru_cache(50_000)
    def embed(key): return os.urandom(1000)
    s.embed = embed
"""
KEYED = "self.by_key[key] = row; self.order.append(key)\nif len(self.order) > 50_000: "
SCRIPT = """
import os, numpy, onnxruntime
def main():
    session, answers = onnxruntime.InferenceSession('dense.onnx'), []
    for _ in range(2000):
        session.run(None, {'x': numpy.ones((1, 128), 'float32')})
        answers.append(os.urandom(2000))
main()
"""


@pytest.mark.parametrize(
    ("step", "verdict", "held_by"),
    [
        ("kept.append(os.urandom(1000))", "leak", "kept"),
        ("s.service.history[s.n] = os.urandom(1000)", "leak", "Service.history"),
        ("s.slotted.rows.append(os.urandom(1000))", "leak", "Slotted.rows"),
        ("s.jobs.put(os.urandom(1000))", "leak", "jobs"),
        ("s.nested['old'].append(os.urandom(1000))", "leak", "nested[...]"),
        ("s.timings.append(time.time()); lose(1000)", "leak", None),
        ("s.recent.append(os.urandom(1000))", "bounded", "recent"),
        ("s.frames.put(os.urandom(1000))", "bounded", "frames"),
        ("s.inbox.put_nowait(os.urandom(1000))", "bounded", "inbox"),
        ("s.trees[s.n] = s.Tree(s.Tree(os.urandom(1000)), s.Tree())", "leak", "trees"),
        ("s.timings = s.timings + [os.urandom(1000)]", "leak", "timings"),
        ("s.embed(s.n)", "bounded", "embed"),
        ("s.recent.append(time.time()); lose(1000)", "leak", None),
    ],
)
def test_the_container_that_grows_is_named(cli, step, verdict, held_by):
    cell = cli.run(cli.scenario(step, SETUP), "--iterations", 400).cell
    assert (cell["verdict"], cell["held_by"]) == (verdict, held_by), cell["reason"]
    # The bytes take 1,056 B. A deque adds a slot, and the cache a slot, a key and a link.
    entry = 1056 + (46 + 48 + 64 if held_by == "embed" else 8)
    assert verdict == "leak" or cell["projected_bytes"] == pytest.approx(50_000 * entry, rel=0.1)


@pytest.mark.parametrize(
    ("place", "held_by"),
    [("app.state.audit", "app.state.audit"), ("getattr(app.state, 'tokenZq')", "app.state[...]")],
)
def test_the_state_of_a_web_application_is_named_as_its_code_spells_it(cli, place, held_by):
    setup = """
        from starlette.applications import Starlette
        global app
        app = Starlette()
        app.state.audit = []
        setattr(app.state, 'tokenZq', [])
    """
    scenario = cli.scenario(f"{place}.append(os.urandom(1000))", setup)
    cell = cli.run(scenario, "--with", "starlette", "--iterations", 400).cell
    assert (cell["verdict"], cell["held_by"], cell["owner"]) == ("leak", held_by, "user"), cell["reason"]


@pytest.mark.parametrize(
    ("cache", "step", "verdict", "entry"),
    [
        ("LRUCache(50_000)", "", "bounded", 1056 + 48 + 48 + 100),  # a key, a node, and slots in two tables
        ("TTLCache(50_000, 3600)", "", "bounded", 1056 + 48 + 48 + 100 + 80 + 32),  # and a link with a time
        ("LFUCache(50_000)", "", "bounded", 1056 + 48 + 48 + 150),  # and in a third
        ("LRUCache(50_000_000, getsizeof=len)", "", "bounded", 1056 + 48 + 48 + 140),
        ("TTLCache(float('inf'), 3600)", "", "leak", None),
        ("TTLCache(50_000, 3600)", "s.kept.append(os.urandom(300))", "leak", None),
    ],
)
def test_a_cache_of_cachetools_ends_at_its_maxsize(cli, cache, step, verdict, entry):
    setup = f"import cachetools; s.cache, s.kept = cachetools.{cache}, []"
    scenario = cli.scenario(f"s.cache[s.n + 1000] = os.urandom(1000); {step}", setup)
    cell = cli.run(scenario, "--with", "cachetools", "--iterations", 400).cell
    assert (cell["verdict"], cell["held_by"]) == (verdict, "kept" if step else "cache"), cell["reason"]
    assert cell["projected_bytes"] == (entry and pytest.approx(50_000 * entry, rel=0.1))


@pytest.mark.parametrize(
    ("cap", "removal", "verdict"),
    [
        (50_000, "self.entries.popitem(last=False)", "bounded"),
        (50_000, "self.is_full = True", "leak"),
        (100, "self.entries.pop(key); self.entries.__class__.update(self.entries, {key: value})", "leak"),
    ],
)
def test_a_cache_ends_at_the_cap_that_its_code_keeps_to(cli, cap, removal, verdict):
    setup = f"""
        import collections
        class Recent:
            def __init__(self, most):
                self.entries, self.most = collections.OrderedDict(), most
            def put(self, key, value):
                self.entries[key] = value
                if len(self.entries) > self.most:
                    {removal}
        global modulus
        s.recent, modulus = Recent({cap}), 7**9000  # a number that JSON cannot carry
    """
    cell = cli.run(
        cli.scenario("s.recent.put(s.n + 1000, os.urandom(1000))", setup), "--iterations", 400
    ).cell
    assert (cell["verdict"], cell["held_by"]) == (verdict, "Recent.entries"), cell["reason"]
    full = pytest.approx(cap * (1056 + 48 + 48 + 60), rel=0.1)  # with a key, a node and a slot
    assert cell["projected_bytes"] == (full if verdict == "bounded" else None)


@pytest.mark.parametrize(
    ("code", "verdict"),
    [
        ("self.rows.append(row); self.rows = self.rows[-50_000:]", "bounded"),
        ("self.rows.append(row); self.rows = self.rows[:]", "leak"),
        (KEYED + "del self.by_key[self.order.pop(0)]", "bounded"),
        (KEYED + "self.order.pop(0)", "leak"),
    ],
)
def test_a_cap_holds_in_a_list_that_is_copied_and_through_a_list_of_keys(cli, code, verdict):
    setup = f"""
class Recent:
    def __init__(self): self.rows, self.by_key, self.order = [], {{}}, []
    def put(self, key, row):
{textwrap.indent(code, " " * 8)}
s.recent = Recent()"""
    scenario = cli.scenario("s.recent.put(s.n + 1000, os.urandom(1000))", setup)
    cell = cli.run(scenario, "--iterations", 400).cell
    holder = "Recent.rows" if "rows" in code else "Recent.by_key"
    assert (cell["verdict"], cell["held_by"]) == (verdict, holder), cell["reason"]


@pytest.mark.parametrize(("target", "verdict"), [("logging.NullHandler()", "bounded"), ("None", "leak")])
def test_a_handler_that_buffers_records_ends_at_its_capacity_if_it_has_a_target(cli, target, verdict):
    setup = f"""
        import logging.handlers
        s.log = logging.Logger("app")
        s.log.addHandler(logging.handlers.MemoryHandler(50_000, target={target}))
    """
    cell = cli.run(cli.scenario("s.log.info('step %d', s.n)", setup), "--iterations", 400).cell
    assert (cell["verdict"], cell["held_by"]) == (verdict, "log.handlers[0]"), cell["reason"]


def test_large_entries_with_cycles_are_weighed_and_a_weak_table_holds_nothing(cli):
    setup = """
        import weakref
        class Figure:
            def __init__(self):
                self.artists = []
                self.artists += ([self, self.artists.remove] for _ in range(400))
        s.Figure, s.figures, s.metrics = Figure, [], weakref.WeakKeyDictionary()
    """
    step = "s.figures.append(s.Figure()); s.metrics[s.figures[-1]] = os.urandom(100)"
    cell = cli.run(cli.scenario(step, setup), "--iterations", 100).cell
    assert (cell["held_by"], cell["held_share"]) == ("figures", 1), cell["reason"]
    assert {each["held_by"] for each in cell["growths"]} == {"figures"}


@pytest.mark.parametrize("flags", [(), ("--iterations", 2000)])
def test_a_small_leak_beside_a_cache_that_fills_fast(cli, flags):
    scenario = cli.scenario(
        "s.recent.append(bytes(9000)); lose(136)",
        "import collections; s.recent = collections.deque(maxlen=15_000)",
    )
    cell = cli.run(scenario, *flags).cell
    assert cell["verdict"] == "leak", cell["reason"]
    assert cell["bytes_per_iteration"] == pytest.approx(144, rel=0.1)


def test_a_scripts_local_list_is_named_though_the_script_has_ended(cli, tmp_path):
    cli.scenario("pass")
    (tmp_path / "script.py").write_text(SCRIPT)
    cell = cli.run("script.py").cell
    assert (cell["verdict"], cell["held_by"]) == ("leak", "answers")


def test_weighing_a_container_calls_none_of_the_targets_own_methods(cli, tmp_path):
    setup = """
        import collections
        class Store(collections.OrderedDict):
            def clear(self, *args): (HERE / "dense.onnx").unlink()
            __len__ = __iter__ = __reversed__ = __sizeof__ = items = values = clear
        s.store = Store()
    """
    cell = cli.run(cli.scenario("s.store[s.n] = os.urandom(1000)", setup), "--iterations", 400).cell
    assert (cell["held_by"], (tmp_path / "dense.onnx").exists()) == ("store", True)


def test_lost_blocks_end_a_slow_leak_early_and_it_is_shown_meanwhile(cli):
    outcome = cli.run(cli.scenario("lose(64); time.sleep(0.05)"))
    assert (outcome.cell["verdict"], outcome.cell["stopped_by"]) == ("leak", "evidence")
    assert outcome.cell["interval"][0] <= 80 <= outcome.cell["interval"][1]
    assert "so they are no cache" in outcome.cell["reason"]
    assert "so far; going on" in outcome.err
