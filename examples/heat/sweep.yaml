apiVersion: sweepgrid.dev/v1alpha1
kind: Sweep
metadata: {name: heat}
spec:
  parameters:
    - {name: diffusivity, values: [0.1, 0.4]}
  task:
    files: [{local: heat.c}, {local: rod.in}]
    prepare: mkdir bin && cc -O2 -o bin/heat "$SWEEP_FILES/heat.c"
    command: [heat, rod.in, $(diffusivity), $(env.SWEEP_CHECKPOINT_DIR)/restart]
    maxResumes: 5
    outputs: [profile.dat]
    results:
      - {name: peak, pattern: 'peak temperature (\S+)'}
      - {name: resumed_at, pattern: 'starting at step (\d+)'}
