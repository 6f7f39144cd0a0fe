#!/bin/sh
# Prints how far a random walk ends from its start.
# usage: walk.sh STEPS SEED
steps=$1 state=$2 place=0
while [ "$steps" -gt 0 ]; do
  state=$((state * 48271 % 2147483647))
  place=$((place + state / 1024 % 2 * 2 - 1))
  steps=$((steps - 1))
done
echo "distance ${place#-}"
