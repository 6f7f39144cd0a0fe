# A cluster with OpenPBS or PBS Professional. `qstat -Q` lists its queues. Make its Secret with:
#   kubectl create secret generic centre-ssh --from-file=ssh-privatekey=KEY --from-file=known_hosts=FILE
apiVersion: sweepgrid.dev/v1alpha1
kind: BackendPool
metadata: {name: centre}
spec:
  pbs: {queue: workq, account: physics}
  ssh: {host: login.example.org, user: ada, secretRef: {name: centre-ssh}}
  workDir: /scratch/ada/sweepgrid
  limits: {cpu: 128, cpuPerJob: 16, walltime: 4h}
