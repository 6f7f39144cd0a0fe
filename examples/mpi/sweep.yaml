apiVersion: sweepgrid.dev/v1alpha1
kind: Sweep
metadata: {name: integrate}
spec:
  parameters:
    - {name: power, values: [1, 3]}
    - {name: nodes, values: [1, 2]}
  task:
    files: [{local: integrate.c}]
    prepare: mkdir bin && mpicc -O2 -o bin/integrate "$SWEEP_FILES/integrate.c" -lm
    script: $SWEEP_LAUNCHER integrate > "$SWEEP_RESULT"
    resources: {ranks: 4, nodes: $(nodes)}
