# Put your cluster's address, your user and the name of its MPI module here.
apiVersion: sweepgrid.dev/v1alpha1
kind: BackendPool
metadata: {name: cluster}
spec:
  slurm: {}
  ssh: {host: login.example.org, user: ada}
  setup: module load openmpi
  limits: {cpu: 8, cpuPerJob: 4, walltime: 10m}
