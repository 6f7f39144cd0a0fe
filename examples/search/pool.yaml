# Your own machine. To run at a cluster, put its pool here: see ../slurm-pool.yaml.
apiVersion: sweepgrid.dev/v1alpha1
kind: BackendPool
metadata: {name: here}
spec:
  local: {}
