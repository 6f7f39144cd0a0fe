"""Measures `spec.search` beside Optuna's TPE, on the BBOB functions of COCO. `hack/bench search` runs it."""

import argparse
import itertools
import json
import statistics
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import cocoex
import optuna

TRIALS = 100
FUNCTIONS = range(1, 25)
DIMENSIONS = (2, 5, 10)
IN_FLIGHT = (1, 16)
# Our search may go on for so many trials in order to reach the score that Optuna has after TRIALS.
MOST_TRIALS_TO_CATCH_UP = 400
ENDED_FOR_CPU_TIME = 10_000

Objective = Callable[[Sequence[float]], float]


class Ours:
    """The command `sweepgrid bench-search`, which asks for each value of the objective on its stdout."""

    def __init__(self, binary: str) -> None:
        command = [binary, "bench-search", str(Path(__file__).parent)]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def call(self, kind: str, objective: Objective, **request: Any) -> Any:
        assert self.process.stdin and self.process.stdout
        print(json.dumps({kind: request}), file=self.process.stdin, flush=True)
        while "evaluate" in (message := json.loads(self.process.stdout.readline())):
            print(float(objective(message["evaluate"])), file=self.process.stdin, flush=True)
        return message["answer"]


class Theirs:
    """One study of Optuna with its defaults."""

    def __init__(self, dimensions: int, seed: int) -> None:
        self.study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
        self.space = {f"x{at}": optuna.distributions.FloatDistribution(-5, 5) for at in range(dimensions)}

    def ask(self) -> optuna.Trial:
        return self.study.ask(self.space)

    def tell(self, trial: optuna.Trial, objective: Objective) -> None:
        self.study.tell(trial, float(objective([trial.params[name] for name in self.space])))


def optunas_best(objective: Objective, dimensions: int, seed: int, in_flight: int) -> float:
    theirs, running = Theirs(dimensions, seed), deque[optuna.Trial]()
    for _ in range(TRIALS):
        if len(running) == in_flight:
            theirs.tell(running.popleft(), objective)
        running.append(theirs.ask())
    for trial in running:
        theirs.tell(trial, objective)
    return theirs.study.best_value


def remembered(path: Path, key: str, measure: Callable[[], list[float]]) -> list[float]:
    """Optuna takes nearly all of the time, and gives the same for the same seeds."""
    known = json.loads(path.read_text()) if path.exists() else {}
    if key not in known:
        known[key] = measure()
        path.write_text(json.dumps(known))
    return list(known[key])


def chance_to_beat(ours: list[float], theirs: list[float]) -> float:
    return statistics.mean((one < other) + (one == other) / 2 for one in ours for other in theirs)


def scores(args: argparse.Namespace, ours: Ours | None) -> None:
    print("in flight  dimensions  beats Optuna  beats random  beats Sobol")
    for in_flight in IN_FLIGHT:
        rows = []
        for dimensions, function in itertools.product(DIMENSIONS, FUNCTIONS):
            objective = cocoex.BareProblem("bbob", function, dimensions, args.instance)
            seeds = range(1, args.seeds + 1)
            key = f"{optuna.__version__} {function} {dimensions} {args.instance} {args.seeds} {in_flight}"
            measure = lambda: [optunas_best(objective, dimensions, seed, in_flight) for seed in seeds]  # noqa: B023
            rivals = [remembered(args.memory, key, measure)]
            if ours:
                case = {"dimensions": dimensions, "trials": TRIALS, "inFlight": in_flight}
                own, *sampled = (
                    [ours.call("best", objective, seed=seed, sample=sample, **case) for seed in seeds]
                    for sample in (None, "Random", "Sobol")
                )
                rows.append((dimensions, [chance_to_beat(own, rival) for rival in rivals + sampled]))
        for chosen in [*DIMENSIONS, "all"] if rows else []:
            columns = zip(*(chances for dimensions, chances in rows if chosen in (dimensions, "all")), strict=True)
            print(f"{in_flight:9}  {chosen:>10}", *(f"{statistics.mean(column):12.3f}" for column in columns), flush=True)


def times(args: argparse.Namespace, ours: Ours) -> None:
    """Optuna gets a job for each trial. Neither has more than 16 trials in flight."""
    dimensions, in_flight = 5, 16
    print("\npools           our time to Optuna's last score, as a share of its time: median (quartiles)  reached")
    for world in ours.call("worlds", sum):
        shares = []
        for function, seed in itertools.product(FUNCTIONS, range(1, args.seeds // 4 + 1)):
            objective = cocoex.BareProblem("bbob", function, dimensions, args.instance)
            case = {"world": world, "seed": seed + 100 * function, "dimensions": dimensions, "inFlight": in_flight}
            theirs, trials = Theirs(dimensions, seed), {}
            order, their_time = ours.call("jobForEach", objective, trials=TRIALS, **case)
            for number in order:
                if number in trials:
                    theirs.tell(trials[number], objective)
                else:
                    trials[number] = theirs.ask()
            goal = theirs.study.best_value
            our_time = ours.call("timeTo", objective, trials=MOST_TRIALS_TO_CATCH_UP, goal=goal, **case)
            shares.append((our_time or float("inf")) / their_time)
        low, median, high = (sorted(shares)[len(shares) * quarter // 4] for quarter in (1, 2, 3))
        reached = sum(share < float("inf") for share in shares)
        print(f"{world:15} {median:.2f} ({low:.2f} to {high:.2f})  {reached} of {len(shares)}", flush=True)


def cpu_time(args: argparse.Namespace, ours: Ours) -> None:
    dimensions, repeats = 10, 20
    objective = cocoex.BareProblem("bbob", 1, dimensions, args.instance)
    theirs = Theirs(dimensions, 1)
    tpe, theirs.study.sampler = theirs.study.sampler, optuna.samplers.RandomSampler(1)
    for _ in range(ENDED_FOR_CPU_TIME):
        theirs.tell(theirs.ask(), objective)
    theirs.study.sampler = tpe
    began = time.process_time()
    for _ in range(repeats):
        theirs.tell(theirs.ask(), objective)
    their_time = (time.process_time() - began) / repeats
    own = ours.call("cpuTime", objective, dimensions=dimensions, trials=ENDED_FOR_CPU_TIME, seed=1, inFlight=1)
    print(f"\nms to propose a trial after {ENDED_FOR_CPU_TIME}: ours {own * 1000:.1f}, Optuna's {their_time * 1000:.1f}")


def main() -> None:
    parts = {"scores": scores, "times": times, "cpu": cpu_time}
    parser = argparse.ArgumentParser(prog="hack/bench search", description=__doc__)
    parser.add_argument("--binary", help="a sweepgrid with the feature bench; without it, only Optuna is run")
    parser.add_argument("--memory", type=Path, default=Path(sys.prefix, "optuna.json"), help="a file in which Optuna's scores are kept")
    parser.add_argument("--instance", type=int, default=1, help="the instance of each function; tune on others than 1")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--only", choices=parts)
    args = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    if not args.binary:
        return scores(args, None)
    ours = Ours(args.binary)
    for name, part in parts.items():
        if args.only in (None, name):
            part(args, ours)


if __name__ == "__main__":
    main()
