"""Copying changes none of the user's objects, and a heavy value does not starve a light one."""

import sqlite3

import pytest
from test_limits import FAULT, SETUP

from ipy_autograd.session import Session
from ipy_autograd.snapshot import restore
from ipy_autograd.snapshot.history import chosen_cells
from ipy_autograd.snapshot.uncopied import NotCopied, Uncopied


def copies_of(nb, names, time_limit=12):
    """The snapshot for a cell that reads the names, and its values as a trial gets them."""
    session = Session.current
    nb.run(f"kept = {names}").raise_error()
    session.settings.time_limit = time_limit
    copies = session.take_snapshot(session.record.cells[len(nb.cells)]).copies
    loaded = {"__name__": "__main__"}
    restore.load(copies, loaded, lambda *place: None)
    return copies, loaded


HOOKS = ["__getstate__", "__reduce__", "__reduce_ex__", "__getnewargs__", "__getattr__"]
BASES = {
    "object": "",
    "dict": "a=1",
    "collections.OrderedDict": "a=1",
    "collections.defaultdict": "list, a=1",
    "collections.deque": "[1], 3",
    "list": "[1]",
    "set": "[1]",
    "tuple": "[1]",
    "str": "'a'",
    "float": "1.5",
    "nn.Linear": "1, 1",
}


@pytest.mark.parametrize("base", BASES)
def test_no_pickling_code_of_the_users_runs_in_the_kernel(nb, base):
    hooks = [*HOOKS[: -1 if base == "nn.Linear" else None], "__iter__", "items"]
    methods = "".join(f"\n    def {hook}(self, *a): calls.append('{hook}')" for hook in hooks)
    made = f"value = Own({BASES[base]})\nvalue.me, value.tag = value, 'kept'\ncalls.clear()"
    nb.run(SETUP, f"import collections\ncalls = []\nclass Own({base}):{methods}", made)
    _, loaded = copies_of(nb, "value")
    assert nb["calls"] == []
    copy = loaded["value"]
    assert copy is not nb["value"] and copy.me is copy and copy.tag == "kept"
    if base == "nn.Linear":
        assert copy.weight.equal(nb["value"].weight)
    elif base == "collections.deque":
        assert (copy.pop(), len(copy), copy.maxlen) == (1, 0, 3)
    elif base != "object":
        assert copy == nb["value"]


SHAPES = """import copyreg, dataclasses, enum, numpy
calls = []
class Slotted:
    __slots__ = ('full', 'empty')
    def __getstate__(self): calls.append('slots')
class Mode(enum.Enum):
    FAST = 1
    def __reduce_ex__(self, protocol): calls.append('enum')
class Array(numpy.ndarray):
    def __reduce__(self): calls.append('array')
class Registered: pass
copyreg.pickle(Registered, lambda value: calls.append('copyreg'))
slotted, mode, array, registered = Slotted(), Mode.FAST, numpy.ones(2).view(Array), Registered()
slotted.full = 3"""


def test_slots_enums_and_native_bases_are_copied_or_left_out_unasked(nb):
    nb.run(SETUP, SHAPES).raise_error()
    copies, loaded = copies_of(nb, "slotted, mode, Mode, array, registered")
    nb.run("del copyreg.dispatch_table[Registered]")
    assert nb["calls"] == []
    assert loaded["slotted"].full == 3 and not hasattr(loaded["slotted"], "empty")
    assert loaded["mode"] is loaded["Mode"].FAST
    assert list(copies.uncopied) == ["array"]


READER = """class Reader:
    def __init__(self):
        self.options = {{'stream': (n for n in range(1, 9))}}
    def read(self):
        return next(self.options.setdefault('stream', (n for n in range(1, 9))))
    def {}"""
DROPS = [
    "__getstate__(self):\n        self.options.pop('stream').close()\n        return vars(self)",
    "__reduce__(self):\n        self.options['stream'].close()\n        return Reader, ()",
]


@pytest.mark.parametrize("hook", DROPS)
@pytest.mark.parametrize("home", ["notebook", "site-packages"])
def test_a_handle_is_dropped_and_opened_again_only_in_the_worker(nb, tmp_path, hook, home):
    code = READER.format(hook)
    if home == "site-packages":
        (tmp_path / home).mkdir()
        (tmp_path / home / f"readers{DROPS.index(hook)}.py").write_text(code)
        code = f"import sys; sys.path.append('{tmp_path / home}')\n"
        code += f"from readers{DROPS.index(hook)} import Reader"
    nb.run(SETUP, code, "assert os.getpid() == kernel\nreader = Reader()")
    nb.run(f"x = x * reader.read()\n{FAULT}", "%autograd verify")
    assert nb.fix and nb["reader"].read() == 2


def test_a_long_list_is_cut_and_the_values_after_it_are_whole(nb):
    made = "a = [0.5] * 30_000_000\nb, c, z = {'rows': a}, (0.5,) * 30_000_000, [*range(5000)]"
    nb.run(SETUP, made)
    copies, loaded = copies_of(nb, "a, b, c, z, w", time_limit=6)
    assert loaded["z"] == nb["z"] and loaded["w"].requires_grad
    assert loaded["b"]["rows"] is loaded["a"] and len(loaded["a"]) == 30_000_000
    assert loaded["a"][:32] == [0.5] * 32 and isinstance(loaded["c"], Uncopied)
    with pytest.raises(NotCopied, match="takes too long to copy"):
        loaded["a"][-1] == 0.5  # noqa: B015
    assert copies.optional == {"a", "b", "c"}


def test_a_value_of_many_short_parts_does_not_starve_the_others(nb):
    nb.run(SETUP, "a = [[[0.5] * 200 for _ in range(200)] for _ in range(400)]\nb, z = [a], 3")
    copies, loaded = copies_of(nb, "a, b, w, z", time_limit=6)
    assert loaded["z"] == 3 and loaded["w"].requires_grad
    assert copies.optional == {"a", "b"} and isinstance(loaded["b"], Uncopied)


def test_a_cell_that_can_do_without_an_oversized_value_is_verified(nb):
    nb.run(SETUP, "%config Autograd.copy_limit_mb = 1", "archive = bytes(4 * 10**6)")
    nb.run(f"if x.sum() < 0:\n    print(archive[0])\n{FAULT}")
    assert nb.fix


def test_an_image_that_is_not_read_yet_stays_so(nb):
    save = "from PIL import Image\nImage.new('L', (2, 2), 7).save('a.png')"
    nb.run(SETUP, save, "image = Image.open('a.png')")
    _, loaded = copies_of(nb, "image")
    with nb["image"] as image:
        assert image.tile and not image.fp.closed
    assert loaded["image"].getpixel((1, 1)) == 7


@pytest.mark.parametrize(
    "rows", ["numpy.broadcast_to(numpy.ones(1), 10**8)", "io.StringIO('a' * 15 * 10**7)"]
)
def test_what_would_be_gathered_in_one_long_step_is_refused_before_it(nb, rows):
    nb.run(SETUP, f"import io, numpy\nrows = {rows}")
    copies, loaded = copies_of(nb, "rows, w", time_limit=6)
    assert copies.optional == {"rows"} and loaded["w"].requires_grad


def test_heavy_values_that_fit_the_limit_together_are_all_copied(nb):
    nb.run(SETUP, "%config Autograd.copy_limit_mb = 10", "a, b = bytes(7 << 20), bytes(2 << 20)")
    copies, loaded = copies_of(nb, "a, b")
    assert not copies.uncopied and (loaded["a"], loaded["b"]) == (nb["a"], nb["b"])


DATABASE = """import sqlite3
db = sqlite3.connect({!r})
db.row_factory = lambda cursor, row: {{'n': row[0]}}
db.execute('create table log (n)')
db.execute('insert into log values (zeroblob({}))')
db.commit()
db.execute('insert into log values (1)')"""


@pytest.mark.parametrize(
    ("path", "size", "rows"), [(":memory:", 1, 2), ("a.db", 1, 2), ("a.db", 3 << 20, 1)]
)
def test_only_a_small_database_is_dumped(nb, path, size, rows):
    count = "db.execute('select count(*) from log').fetchone()['n']"
    nb.run(SETUP, DATABASE.format(path, size))
    nb.run(f"assert {count} == (2 if os.getpid() == kernel else {rows})\n{FAULT}")
    assert nb.fix and nb["db"].in_transaction
    assert any("uncommitted changes" in note for note in nb.report.notes) == (rows == 1)
    nb["db"].close()


def test_a_transaction_that_has_only_begun_gets_no_lock(nb):
    nb.run(SETUP, DATABASE.format("a.db", 1), "db.commit()\ndb.execute('begin');", f"db\n{FAULT}")
    assert nb.fix
    other = sqlite3.connect("a.db", timeout=0)
    other.execute("begin exclusive")
    other.close()
    nb["db"].close()


def test_of_a_long_history_the_cells_behind_the_error_are_read(nb):
    record = Session.current.record
    nb.run(SETUP, "def squash(t):\n    h = t.sigmoid()\n    h *= scale\n    return h", "scale = 2")
    filler = [f"h = {n}  # {'-' * 2000}" for n in range(600)]
    nb.shell.history_manager.input_hist_raw.extend(filler)
    for text in filler:
        record.add(nb.shell.execution_count, text)
        nb.shell.execution_count += 1
    nb.run("squash(w * x).sum().backward()")
    chosen = chosen_cells(record, 604, 50_000)
    assert len(chosen) < 30 and {1, 2, 3, 603, 604} <= set(chosen)
    assert nb.finding.culprit.cell == 2
    nb.apply()
