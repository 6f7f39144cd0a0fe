# A cluster, and a larger one of a third of its speed.
apiVersion: simulation.sweepgrid.dev/v1alpha1
kind: World
metadata: {name: one-old-pool}
spec:
  pools:
    lab:
      cpus: 128
      perJob: 0.5s
      base: 5s
    old:
      cpus: 256
      perJob: 0.5s
      base: 5s
      speed: 0.333
---
apiVersion: sweepgrid.dev/v1alpha1
kind: BackendPool
metadata: {name: lab}
spec: {oar: {}, limits: {cpu: 128, cpuPerJob: 8, walltime: 12h}}
---
apiVersion: sweepgrid.dev/v1alpha1
kind: BackendPool
metadata: {name: old}
spec: {oar: {}, limits: {cpu: 256, cpuPerJob: 8, walltime: 12h}}
