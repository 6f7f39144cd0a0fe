# A small idle cluster, and VMs.
apiVersion: simulation.sweepgrid.dev/v1alpha1
kind: World
metadata: {name: rent-steady}
spec:
  pools:
    lab:
      cpus: 24
      perJob: 0.5s
      base: 5s
    cloud:
      base: 0.5s
      workers: {cpus: 4, boot: 1m}
---
apiVersion: sweepgrid.dev/v1alpha1
kind: BackendPool
metadata: {name: lab}
spec: {slurm: {}, limits: {cpu: 24, cpuPerJob: 4, walltime: 12h}}
---
apiVersion: sweepgrid.dev/v1alpha1
kind: BackendPool
metadata: {name: cloud}
spec:
  hosts: {}
  ssh: {secretRef: {name: none}}
  explicitOnly: false
  price: {perWorkerHour: 0.2}
  workers:
    max: 20
    userDataSecretRef: {name: none}
    ec2: {region: eu-west-3, imageId: ami-0, instanceType: c7i.xlarge}
