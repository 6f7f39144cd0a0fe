"""A network with one hidden layer, which learns by stochastic gradient descent."""

import math
import random


class Network:
    def __init__(self, width: int, seed: int) -> None:
        rng = random.Random(seed)
        # Each unit has a weight and a bias towards the input, and a weight towards the output.
        self.units = [[rng.uniform(-1, 1) for _ in range(3)] for _ in range(width)]

    def predict(self, x: float) -> float:
        return sum(out * math.tanh(weight * x + bias) for weight, bias, out in self.units)

    def learn(self, x: float, y: float, rate: float) -> None:
        step = rate * (self.predict(x) - y)
        for unit in self.units:
            weight, bias, out = unit
            active = math.tanh(weight * x + bias)
            slope = out * (1 - active * active)
            unit[:] = weight - step * slope * x, bias - step * slope, out - step * active
