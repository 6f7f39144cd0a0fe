"""What is sent of a function. These tests start no Sweep."""

import hashlib
import textwrap
from pathlib import Path

import pytest

from sweepgrid import _sweep, _task

# Prints the function's own result, its result from the text that is sent, and that text's hash.
BOTH_WAYS = """
import hashlib, subprocess, sys, shutil
from sweepgrid import _project, _source, _task
source = _source.Source(f)
_project.Project().files(source.modules)
open("sweepgrid_function.py", "w").write(source.text)
shutil.copy(_task.__file__, "sweepgrid_task.py")
print(f(3), flush=True)
subprocess.run([sys.executable, "-c", "import sweepgrid_function as it; print(it._function(3))"], check=True)
print(hashlib.sha256(source.text.encode()).hexdigest())
"""

EVERYTHING = """
    import argparse, dataclasses, enum, functools, logging, re, xml.dom.minidom
    from collections import Counter
    from math import sqrt as root
    from random import random, seed
    WORDS, ARGS, LOG, DIGIT = {"b", "a", "c", "d"}, argparse.Namespace(rate=0.5), logging.getLogger("x"), re.compile("[0-9]")
    def doubled(function):
        @functools.wraps(function)
        def wrapper(x): return 2 * function(x)
        return wrapper
    def negated(function):
        return lambda x: -function(x)
    @doubled
    def one(x): return x + 1
    @negated
    def two(x): return x + 2
    @functools.cache
    def fibonacci(n): return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)
    class Colour(enum.Enum):
        RED = 1
    @dataclasses.dataclass
    class Base:
        size: int = len(WORDS)
        def child(self): return Child(self.size + 1)
    class Child(Base):
        pass
    def make(factor):
        def times(x): return x * factor if x < 10 else times(x - 10)
        return times
    limit = 1
    def capped(x, most=limit, *, least=[0]): return max(min(x, most), *least)
    limit = 2
    alias, by_hand = Base, doubled(make(7))
    TABLE = {"a": make(2), "b": make(3), "c": functools.partial(capped, most=2), "d": by_hand}
    def f(x: "Unknown"):
        seed(x)
        LOG.debug("x")
        return [one(x), two(x), fibonacci(x), Colour(1).name, alias().child(), isinstance(Child(), alias), capped(x), limit,
                [it(x + 10) for it in TABLE.values()], sorted(WORDS), ARGS.rate, DIGIT.findall("a1"), Counter("aa"), root(4),
                random(), xml.dom.minidom.parseString("<a/>").toxml()]
"""


CHANGED_LATER = """
    import dataclasses, enum, functools, typing
    import numpy as np
    from dataclasses import KW_ONLY, InitVar
    from typing import ClassVar
    RATE, __version__, SMALL = 1, "v", np.float32(0.1)
    def times(factor):
        def decorate(function):
            return functools.wraps(function)(lambda x: factor * function(x))
        return decorate
    @times(RATE)
    def scaled(x): return x
    class Settings:
        depth, act = 1, staticmethod(abs)
        def get(self, rate=RATE, *, other=RATE): return rate, other
        @property
        def size(self): return self.depth
    class Pair(typing.NamedTuple):
        first: int = RATE
    class Kind(enum.Enum):
        A = 1
    @dataclasses.dataclass(frozen=True)
    class Conf:
        count: ClassVar[int] = 10
        rate: float = RATE
        seed: InitVar[int] = 0
        _: KW_ONLY
        kinds: list = dataclasses.field(default_factory=list)
        def __post_init__(self, seed): pass
    RATE, Settings.depth, conf = 2, 5, Conf(7, kinds=[Kind.A])
    def f(x):
        return [scaled(x), scaled.__name__, f.extra, Settings().size, Settings().act(-1), Settings().get(), Pair(), Conf(),
                Conf(x), conf, __version__, float(SMALL * 3)]
    f.extra = 4
"""


def both_ways(folder, script):
    return folder.prints(textwrap.dedent(script) + BOTH_WAYS).splitlines()


def test_what_is_sent_behaves_as_the_function_does_and_is_the_same_in_every_process(folder):
    outcomes = set()
    for seed in "123":
        folder.env["PYTHONHASHSEED"] = seed
        outcomes.add(tuple(both_ways(folder, EVERYTHING + f"    f(1)  # {seed}\n" * int(seed))))
    [(here, there, _)] = outcomes
    assert here == there and here.startswith("[8, -5, 2, 'RED', Child(size=5), True, 1, 2, [6, 9, 2, 42]")


def test_classes_and_decorators_are_sent_as_they_are_now(folder):
    here, there, _ = both_ways(folder, CHANGED_LATER)
    assert here == there and here.startswith("[3, 'scaled', 4, 5, 1, (1, 1), Pair(first=1), Conf(rate=1, kinds=[])")


def test_an_edit_of_the_script_while_it_runs_changes_nothing(folder):
    edit = 'text = open("main.py").read(); open("main.py", "w").write(text.replace("+ 1", "+ 100"))'
    assert both_ways(folder, f"def f(x): return x + 1\n{edit}")[:2] == ["4", "4"]


@pytest.mark.parametrize(
    ("script", "words"),
    [
        (
            "import threading\nlock = threading.Lock()\ndef f(x): return lock",
            "`lock`, which is or holds a _thread.lock",
        ),
        ("class A:\n    def f(self, x): pass\nf = A().f", "no key can be made of a method"),
        ("def make(file):\n    return lambda x: file\nf = make(open('main.py'))", "`file`, which is or holds a _io."),
        ("f, g = lambda x: 1, lambda x: 2", "one of several lambdas on a line"),
        ("exec('def f(x): pass')", "f, whose source is not in <string>"),
        ("def f(x): return globals()[x]", "code that calls globals()"),
        ("class A: pass\nA.file = open('main.py')\ndef f(x): return A", "`A.file`, which is or holds a _io."),
        ("import config\nconfig.MODE = 'c'\nf = config.f", "config.MODE is assigned to here"),
        ("import config\nconfig.set_up('gpu')\nf = config.f", "config._device is 'gpu' here"),
        ("async def f(x): pass", "f, which is async"),
        ("import config\nconfig.RATE = 2\nf = config.f", "config.RATE is 2 here, but a task would get 1"),
        ("import config\nconfig.SIZES['a'] = 2\nf = config.f", "config.SIZES is {'a': 2} here"),
    ],
)
def test_what_cannot_be_keyed_is_refused_by_name(folder, script, words):
    set_up = "\n_device = None\ndef set_up(it):\n    global _device\n    _device = it"
    folder.write("config.py", "RATE = 1\nSIZES = {'a': 1}\nMODE = 'a'\nMODE += 'b'\ndef f(x): return RATE" + set_up)
    assert words in folder.fails(script + BOTH_WAYS)


def test_an_upgrade_keeps_the_keys_of_tasks(folder):
    """All of this is in each task's key, so a change of it would run every user's tasks again."""
    sent = both_ways(folder, "import math\nSCALE = {1: 2.0}\ndef f(x, y=1): return math.sqrt(x) * SCALE[y]")[2]
    fixed = Path(_task.__file__).read_text() + _sweep._START + sent
    assert hashlib.sha256(fixed.encode()).hexdigest()[:16] == "3f70a04742baff2b"
