# A busy free cluster, and one that bills by the CPU-hour.
apiVersion: simulation.sweepgrid.dev/v1alpha1
kind: World
metadata: {name: rent-hours}
spec:
  pools:
    centre:
      cpus: 256
      perJob: 0.7s
      base: 8s
      load: {utilisation: 0.92, runTime: 30m, cpus: 8}
    billed:
      cpus: 96
      perJob: 0.5s
      base: 20s
---
apiVersion: sweepgrid.dev/v1alpha1
kind: BackendPool
metadata: {name: centre}
spec: {slurm: {}, limits: {cpu: 32, cpuPerJob: 8, walltime: 12h}}
---
apiVersion: sweepgrid.dev/v1alpha1
kind: BackendPool
metadata: {name: billed}
spec: {slurm: {}, price: {perCpuHour: 0.05}, limits: {cpu: 96, cpuPerJob: 4, walltime: 12h}}
