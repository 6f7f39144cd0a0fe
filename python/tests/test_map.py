import json
import os
import pty
import signal
import subprocess
import sys

import pytest
from jupyter_client.manager import start_new_kernel

SCALED = """
    from model import layers
    OFFSET = {offset}
    def scaled(x):
        note(x)
        return layers.scale(x) + OFFSET + int(open("data/bias").read())
    print(sweepgrid.map(scaled, {{"x": {points}}}, files="data")["result"])  # {remark}
"""


def test_a_call_runs_again_only_after_an_edit_of_what_it_uses(folder):
    def run(points=(1, 2), offset=0, remark=""):
        return folder.prints(SCALED.format(points=points, offset=offset, remark=remark)), folder.begun()

    folder.write("model/__init__.py", "")
    folder.write("model/layers.py", "def scale(x):\n    import units\n    return x * units.FACTOR")
    folder.write("units.py", "FACTOR = 10")
    folder.write("data/bias", "0")
    assert run() == ("[10, 20]", ["1", "2"])
    folder.write("unused.py", "")
    assert run(points=[3, 2, 1], remark="edited") == ("[30, 20, 10]", ["3"])
    assert run(points=[1], offset=1) == ("[11]", ["1"])
    folder.write("data/bias", "5")
    assert run(points=[1]) == ("[15]", ["1"])
    folder.write("units.py", "FACTOR = 100")
    assert run(points=[1]) == ("[105]", ["1"])


def test_every_value_reaches_the_function_and_the_frame_as_it_is(folder):
    folder.prints(r"""
        import math, pathlib
        import numpy as np
        values = ["007", "1", 1, 1.0, True, "true", None, "", " a b\n\0", "NaN", math.inf, "$(x)", "é\udc80", 2**70 + 1,
                  1e-7, -0.0, (1, [2]), {1: b"x"}, {"$tuple": []}, pathlib.Path("a"), "=1+1", "x" * 61_000]
        def echo(x, kind):
            return {"same": x, "text": repr(x), "x": 1, "small": np.float32(0.5), "array": np.arange(2, dtype="u1")}
        table = sweepgrid.map(echo, {"x": values, "kind": "one"})
        for column in "x", "same":
            assert list(map(repr, table[column])) == table["text"] == list(map(repr, values)), table[column]
        frame = table.to_pandas()
        assert list(map(repr, frame["same"])) == table["text"] and set(frame["kind"]) == {"one"}
        assert (frame["result_x"].dtype, frame["small"].dtype, frame["array"][0].dtype) == ("int64", "float64", "uint8")

        def sparse(id, n):
            return {"big": 2**60 + 1, "ok": True} if n else {}
        frame = sweepgrid.map(sparse, [{"id": "007", "n": np.int64(1)}, {"id": "NA", "n": 0}]).to_pandas()
        assert (list(frame["id"]), frame["big"][0], frame["ok"].dtype) == (["007", "NA"], 2**60 + 1, "boolean")
        assert sweepgrid.map(sparse, frame[["id", "n"]])["big"] == [2**60 + 1, None]
        assert len(sweepgrid.map(sparse, {"id": [], "n": 1})) == 0
    """)


def test_an_exception_comes_back_with_its_traceback_and_only_its_call_runs_again(folder):
    script = """
        import os
        class Diverged(ArithmeticError):
            def __init__(self, step, why):
                super().__init__(f"{why} at {step}")
        def fit(x):
            note(x)
            if x == 2: raise Diverged(7, "too steep")
            if x == 3: open("absent.csv")
            if x == 4: os.kill(os.getpid(), 9)
            return object() if x == 5 else x
    """
    said = folder.fails(script + '    sweepgrid.map(fit, {"x": [1, 2]})')
    assert said.endswith("\nDiverged: too steep at 7\n") and "fit(x=2) on pool local: exited with 1" in said
    assert "raise Diverged(7, 'too steep')" in said and folder.begun() == ["1", "2"]
    kept = """    table = sweepgrid.map(fit, {"x": range(1, 6)}, errors="keep")
        print(table["result"], type(table.errors[1]) is Diverged, table.errors[2].filename, *table.errors.values())
    """
    said = folder.prints(script + kept)
    assert said.startswith("[1, None, None, None, None] True absent.csv") and folder.begun() == ["2", "3", "4", "5"]
    assert "fit(x=4) on pool local: killed by signal 9" in said and said.endswith(
        "the result holds a object; return plain data, or give pickle=True"
    )


def test_nothing_is_unpickled_unless_that_is_asked_for(folder):
    script = """
        import fractions, json, os
        class Third:
            def __init__(self, x):
                self.value = fractions.Fraction(x, 3)
        print([it.value for it in sweepgrid.map(Third, {"x": 1}, pickle=True)["result"] if type(it) is Third])
        def forged(x):
            open(os.environ["SWEEP_RESULT"], "w").write(json.dumps({"result": {"$pickle": "gARLAS4="}}))
            os._exit(0)
        try:
            sweepgrid.map(forged, {"x": 1})
        except ValueError as error:
            print(error)
    """
    assert folder.prints(script).startswith("[Fraction(1, 3)]\nthe result is a pickle")


def test_another_python_at_a_site_is_named_unless_it_was_chosen(folder):
    older = "import sys; sys.version_info = (3, 9, 0); at = sys.argv.index('-c'); code = sys.argv[at + 1]"
    folder.write("old/python3", f"#!{sys.executable}\n{older}; del sys.argv[:at + 1]; exec(code)")
    (folder.path / "old/python3").chmod(0o755)
    pool = (
        (folder.path / "pool.yaml")
        .read_text()
        .replace("local: {}", f"local: {{}}, setup: 'PATH={folder.path}/old:$PATH'")
    )
    folder.write("pool.yaml", pool)
    script = 'print(sweepgrid.map(lambda x: x, {"x": 1}, pools="pool.yaml"%s)["result"])'
    assert "pool here has Python 3.9 as " in folder.fails(script % "")
    assert folder.prints(script % f", python={sys.executable!r}") == "[1]"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ('{"y": 1}', "cannot call f with y"),
        ('{"x": [print]}', "cannot make a key of the parameter x"),
        ('[{"x": 1}, {"y": 1}]', "one point has x, and another has y"),
        ('{"x": 1}, pool="a"', "unexpected keyword argument 'pool'"),
        ('{"x": 1}, pools="absent.yaml"', "absent.yaml"),
        ('{"x": 1}, files="absent.csv"', "absent.csv"),
        ('{"x": 1}, task={"retrys": 1}', "retrys"),
        ('{"x": 1}, task={"command": []}', "task= cannot set command"),
        ('{"x": 1}, task={"resources": {"gpu": 64}}', "no pool can run"),
    ],
)
def test_a_mistake_is_named(folder, arguments, words):
    assert words in folder.fails(f"def f(x): note(x)\nsweepgrid.map(f, {arguments})").splitlines()[-1]
    assert folder.begun() == []


@pytest.mark.parametrize("how", ["Ctrl-C", "kill"])
@pytest.mark.parametrize(
    "call", ['sweepgrid.map(stuck, {"x": 1})', "with sweepgrid.Executor() as pool: pool.submit(stuck, 1)"]
)
def test_nothing_outlives_a_script_that_is_stopped(folder, how, call):
    process = folder.start(f"def stuck(x): note(x); wait('never')\n{call}", start_new_session=True)
    folder.until(folder.begun)
    os.killpg(process.pid, signal.SIGINT) if how == "Ctrl-C" else process.kill()
    stderr = process.communicate()[1]
    if how == "Ctrl-C":
        assert folder.processes() == [] and "warning" not in stderr
    folder.until(lambda: not folder.processes())


def test_a_search_finds_the_best_point_and_stops_what_lags(folder):
    said = folder.prints("""
        import pathlib
        def train(rate, depth, kind):
            assert (type(rate), type(depth)) == (float, int) and kind in ("1", None)
            note(rate)
            loss = len(pathlib.Path.home().joinpath("runs").read_text().split())
            sweepgrid.progress(1, loss=loss)
            wait("runs" if loss < 4 else "never")
            return {"loss": loss}
        ranges = {"rate": sweepgrid.Range(1e-4, 1, log=True), "depth": sweepgrid.Range(1, 9, integer=True), "kind": ["1", None]}
        table = sweepgrid.search(train, ranges, minimize="loss", trials=5, stop_early=3, spec={"maxParallel": 1})
        assert table.best == {name: table.rows[0][name] for name in [*ranges, "loss"]}
        print(list(map(int, table["loss"])), table["sweep_state"][3:], table["sweep_trial"])
    """)
    assert said == "[1, 2, 3, 4, 5] ['Pruned', 'Pruned'] [1, 2, 3, 4, 5]"
    said = folder.fails('sweepgrid.search(lambda x: {"a": x}, {"x": [1, 2]}, minimize="b", trials=2)')
    assert 'needs the result "b", and its tasks give only a' in said


def test_a_terminal_gets_a_bar(folder):
    screen, terminal = pty.openpty()
    script = "def f(x): wait('gate')\nsweepgrid.map(f, {'x': [1, 2]})"
    folder.env["TERM"] = "xterm"
    process, shown = folder.start(script, stderr=terminal, stdout=subprocess.DEVNULL), b""
    while b"] 0/2 succeeded" not in shown:
        shown += os.read(screen, 1000)
    folder.write("gate", "")
    assert process.wait() == 0


def test_a_notebook_sends_what_its_cells_define_and_gets_a_bar(folder):
    cells = [
        "import dataclasses, sweepgrid\n@dataclasses.dataclass\nclass Point:\n    x: int = 0",
        "%env A=1\ndef double(x): return 2 * Point(x).x",
        "def f(x): return double(x) + SHIFT\nSHIFT = 1",
        "sweepgrid.map(f, {'x': [1, 2]})['result']",
        "def double(x): return -x",
        "sweepgrid.map(f, {'x': [1]})['result']",
    ]
    kernel, client = start_new_kernel(cwd=folder.path, env=folder.env)
    messages = []
    try:
        for cell in cells:
            client.execute_interactive(cell, output_hook=messages.append)
    finally:
        client.stop_channels()
        kernel.shutdown_kernel(now=True)
    shown = {kind: [it["content"] for it in messages if it["msg_type"] == kind] for kind in ("error", "execute_result")}
    assert shown["error"] == [] and [it["data"]["text/plain"] for it in shown["execute_result"]] == ["[3, 5]", "[0]"]
    assert r"<progress value=\"2\" max=\"2\"></progress> 2/2 succeeded" in json.dumps(
        [it["content"] for it in messages]
    )
