# ruff: noqa: F821
# The body of a script for tests/e2e/python.rs, which defines OPTIONS and SCRATCH.
import os

import optuna


def describe(i, code):
    with open(SCRATCH + "runs", "a") as runs:
        print(i, file=runs)
    return {"square": i * i, "label": code + "0", "node": os.environ["SLURMD_NODENAME"]}


frame = sweepgrid.map(describe, {"i": range(1, 5), "code": "007"}, **OPTIONS).to_pandas()
assert (list(frame["square"]), set(frame["code"]), set(frame["label"])) == ([1, 4, 9, 16], {"007"}, {"0070"})
assert frame["i"].dtype == "int64" and list(frame["node"]) == list(frame["sweep_node"]), frame
print(frame.to_csv())

study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=1))
with sweepgrid.Executor(**OPTIONS) as pool:
    for _ in range(2):
        trials = [study.ask() for _ in range(3)]
        futures = [pool.submit(lambda x: (x - 2) ** 2, trial.suggest_float("x", -9, 9)) for trial in trials]
        for trial, future in zip(trials, futures, strict=True):
            study.tell(trial, future.result())
assert [trial.value for trial in study.trials] == [(trial.params["x"] - 2) ** 2 for trial in study.trials]
print(study.best_params)
