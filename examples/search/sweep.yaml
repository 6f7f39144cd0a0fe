apiVersion: sweepgrid.dev/v1alpha1
kind: Sweep
metadata: {name: descent}
spec:
  search:
    minimize: loss
    trials: 16
    ranges:
      - {name: rate, from: 0.0001, to: 0.1, scale: Log}
      - {name: momentum, from: 0, to: 0.99}
    stopEarly: {maxStep: 9}
  task:
    files: [{local: descend.py}]
    command: [python3, descend.py, $(rate), $(momentum)]
