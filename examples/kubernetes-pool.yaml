# Pods in the pool's own namespace.
apiVersion: sweepgrid.dev/v1alpha1
kind: BackendPool
metadata: {name: pods}
spec:
  kubernetes:
    image: python:3.13-slim
  limits: {cpu: 32, cpuPerJob: 4}
