"""Rolls down a narrow valley by gradient descent with momentum, and reports how high it still is."""

import os
import sys
import time

rate, momentum = map(float, sys.argv[1:])
place, speed = [1.0, 1.0], [0.0, 0.0]
for epoch in range(1, 10):
    for _ in range(10):
        for axis, steepness in enumerate([1, 40]):
            speed[axis] = momentum * speed[axis] - rate * steepness * place[axis]
            place[axis] += speed[axis]
    loss = abs(place[0]) + abs(place[1])
    with open(os.environ["SWEEP_PROGRESS"], "a") as progress:
        print(f"step={epoch} loss={loss}", file=progress)
    # It stands for the time that real training takes.
    time.sleep(0.2)
