"""Fits a network to a sine wave, prints its loss, and saves it as model.json."""

import argparse
import json
import math

from network import Network
from tqdm import trange

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--rate", type=float, default=0.01)
parser.add_argument("--width", type=int, default=4)
args = parser.parse_args()

network = Network(args.width, seed=1)
for _ in trange(100):
    for x in (i / 10 for i in range(-30, 31, 2)):
        network.learn(x, math.sin(x), args.rate)

unseen = [i / 10 for i in range(-29, 30, 2)]
loss = sum((network.predict(x) - math.sin(x)) ** 2 for x in unseen) / len(unseen)
print(f"validation loss: {loss:.5f}")
with open("model.json", "w") as model:
    json.dump({"loss": round(loss, 5), "units": network.units}, model)
