# A Grid Engine cluster. `qconf -spl` lists its parallel environments, and `qconf -sc` its resources. Make its Secret with:
#   kubectl create secret generic institute-ssh --from-file=ssh-privatekey=KEY --from-file=known_hosts=FILE
apiVersion: sweepgrid.dev/v1alpha1
kind: BackendPool
metadata: {name: institute}
spec:
  gridEngine:
    parallelEnvironment: smp
    multiNode: {parallelEnvironment: mpi16, slotsPerNode: 16}
    memoryResource: h_vmem
  ssh: {host: login.example.org, user: ada, secretRef: {name: institute-ssh}}
  workDir: /scratch/ada/sweepgrid
  limits: {cpu: 128, cpuPerJob: 16, walltime: 4h}
