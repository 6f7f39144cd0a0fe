apiVersion: sweepgrid.dev/v1alpha1
kind: Sweep
metadata: {name: training}
spec:
  parameters:
    - {name: rate, values: [0.003, 0.03]}
    - {name: width, values: [2, 8]}
  task:
    files: [{local: .}]
    prepare: python3 -m venv . && bin/pip install -r "$SWEEP_FILES/requirements.txt"
    command: [python, train.py, --rate, $(rate), --width, $(width)]
    results: [{name: loss, pattern: 'validation loss: (\S+)'}]
