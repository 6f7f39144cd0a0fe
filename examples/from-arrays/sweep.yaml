apiVersion: sweepgrid.dev/v1alpha1
kind: Sweep
metadata: {name: walk}
spec:
  parameters:
    - {name: steps, values: [100, 1000]}
    - {name: seed, range: {from: 1, to: 3}}
  task:
    files: [{local: walk.sh}]
    command: [sh, walk.sh, $(steps), $(seed)]
    resources: {cpu: 1, memory: 100Mi}
    runTimeout: 5m
    results: [{name: distance, pattern: 'distance (\d+)'}]
