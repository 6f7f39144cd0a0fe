# What the other worlds leave out: backfill, a cost for each task, a network filesystem's lag, and a pool whose jobs cannot be
# sent more tasks. Only sweepgrid bears the last three. The rivals ask for the pools' whole walltime.
apiVersion: simulation.sweepgrid.dev/v1alpha1
kind: World
metadata: {name: centres}
spec:
  pools:
    national:
      cpus: 512
      perJob: 0.3s
      base: 10s
      backfill: true
      perTask: 20ms
      fileLag: 1s
      load: {utilisation: 0.95, runTime: 2h, cpus: 32}
    campus:
      cpus: 128
      perJob: 0.5s
      base: 5s
      backfill: true
      perTask: 20ms
      fileLag: 1s
      load: {utilisation: 0.8, runTime: 30m, cpus: 8}
    grid:
      cpus: 96
      perJob: 0.2s
      base: 40s
      iqr: 30s
      speed: 0.8
      perTask: 5ms
---
apiVersion: sweepgrid.dev/v1alpha1
kind: BackendPool
metadata: {name: national}
spec: {slurm: {}, limits: {cpu: 128, cpuPerJob: 16, walltime: 12h}}
---
apiVersion: sweepgrid.dev/v1alpha1
kind: BackendPool
metadata: {name: campus}
spec: {slurm: {}, limits: {cpu: 64, cpuPerJob: 8, walltime: 12h}}
---
apiVersion: sweepgrid.dev/v1alpha1
kind: BackendPool
metadata: {name: grid}
spec: {htcondor: {}, limits: {cpu: 96}}
