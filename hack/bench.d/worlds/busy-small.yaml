# The first cluster of busy.yaml, alone.
apiVersion: simulation.sweepgrid.dev/v1alpha1
kind: World
metadata: {name: busy-small}
spec:
  pools:
    small:
      cpus: 128
      perJob: 0.5s
      base: 5s
      load: {utilisation: 0.85, runTime: 10m, cpus: 4}
---
apiVersion: sweepgrid.dev/v1alpha1
kind: BackendPool
metadata: {name: small}
spec: {oar: {}, limits: {cpu: 64, cpuPerJob: 4, walltime: 12h}}
