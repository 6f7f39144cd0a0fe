import ast


def test_calls_share_jobs_and_are_answered_from_the_store_in_another_process(folder):
    script = """
        import concurrent.futures, os
        def power(base, exponent=2):
            note(base)
            return (base**exponent, os.getppid())
        def text(word):
            note(word)
            return {"result": word * 70_000}
        with sweepgrid.Executor(pools="pool.yaml") as pool:
            assert isinstance(pool, concurrent.futures.Executor)
            %s
            squares = list(pool.map(power, range(12)))
            twice = [pool.submit(power, base=2, exponent=3) for _ in range(2)]
            assert [future.result()[0] for future in concurrent.futures.as_completed(twice)] == [8, 8]
            failure = pool.submit(power, "a").exception()
            assert type(failure) is TypeError and "base ** exponent" in str(failure.__cause__)
        print(([square for square, _ in squares], len({runner for _, runner in squares}) < 12))
    """
    expected = ([base**2 for base in range(12)], True)
    assert ast.literal_eval(folder.prints(script % "")) == expected
    assert folder.begun() == sorted([*map(str, range(12)), "2", "2", "a"])
    mixed = (
        'large, _ = pool.submit(text, "b"), pool.submit(power, 0); assert large.result() == {"result": "b" * 70_000}'
    )
    assert ast.literal_eval(folder.prints(script % mixed)) == expected
    assert folder.begun() == ["0", "a", "b"]


def test_a_cancelled_future_ends_its_task_and_no_other(folder):
    folder.prints("""
        import concurrent.futures, os, pathlib, time
        def held(name):
            note(name)
            pathlib.Path.home().joinpath("new" + name).write_text(str(os.getpid()))
            pathlib.Path.home().joinpath("new" + name).rename(pathlib.Path.home() / name)
            wait("gate" + name)
            return name
        def cancel(future, name):
            wait(name)
            assert future.cancel()
            concurrent.futures.wait([future])
            while os.path.exists("/proc/" + open(name).read()):
                time.sleep(0.02)
        pool = sweepgrid.Executor(pools="pool.yaml")
        cancel(pool.submit(held, "a"), "a")
        kept, dropped = pool.submit(held, "b"), pool.submit(held, "c")
        wait("b")
        cancel(dropped, "c")
        open("gateb", "w"), open("gated", "w")
        assert kept.result() == "b" and not kept.cancel()
        pool.submit(held, "d")
    """)
    assert folder.begun() == ["a", "b", "c", "d"] and folder.processes() == []


def test_a_result_from_before_an_edit_of_the_pool_is_not_given(folder):
    script = """
        import os, time
        def setting(x):
            x or wait("gate")
            return os.environ["SETTING"]
        with sweepgrid.Executor(pools="pool.yaml") as pool:
            slow, quick = pool.submit(setting, 0), pool.submit(setting, 1)
            print(quick.result(), end="")
            open("gate", "w")
            print(slow.result())
        os.remove("gate")
    """
    pool = (folder.path / "pool.yaml").read_text()
    for setting in "ab":
        folder.write("pool.yaml", pool.replace("local: {}", f"local: {{}}, env: [{{name: SETTING, value: {setting}}}]"))
        assert folder.prints(script) == setting * 2


def test_a_sweep_that_cannot_run_fails_its_futures_and_later_calls_try_again(folder):
    said = folder.prints("""
        import shutil
        with sweepgrid.Executor(pools="later.yaml") as pool:
            print(repr(pool.submit(abs, -1).exception()))
            shutil.copy("pool.yaml", "later.yaml")
            print(pool.submit(abs, -1).result())
        try:
            pool.submit(abs, -1)
        except RuntimeError as error:
            print(error)
    """).splitlines()
    assert said[0].startswith("SweepError(") and "later.yaml" in said[0]
    assert said[1:] == ["1", "cannot schedule new futures after shutdown"]


def test_a_reloaded_module_is_sent_again_and_neither_a_fork_nor_a_callback_holds_up_the_end(folder):
    folder.write("model.py", "def f(): return 1")
    said = folder.prints("""
        import importlib, multiprocessing, time, model
        with sweepgrid.Executor() as pool:
            print(pool.submit(model.f).result(), flush=True)
            multiprocessing.get_context("fork").Process(target=time.sleep, args=[600], daemon=True).start()
            open("model.py", "w").write("def f(): return 100")
            last = pool.submit(importlib.reload(model).f)
            last.add_done_callback(lambda _: pool.shutdown())
            print(last.result())
    """)
    assert said.split() == ["1", "100"]
