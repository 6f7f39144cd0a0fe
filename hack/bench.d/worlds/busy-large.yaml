# The last cluster of busy.yaml, alone.
apiVersion: simulation.sweepgrid.dev/v1alpha1
kind: World
metadata: {name: busy-large}
spec:
  pools:
    large:
      cpus: 512
      perJob: 0.3s
      base: 20s
      load: {utilisation: 0.97, runTime: 1h, cpus: 16}
---
apiVersion: sweepgrid.dev/v1alpha1
kind: BackendPool
metadata: {name: large}
spec: {oar: {}, limits: {cpu: 128, cpuPerJob: 16, walltime: 12h}}
