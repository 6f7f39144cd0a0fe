# A grid site behind an ARC CE. Make its Secret, and renew it, with:
#   kubectl create secret generic grid-token --from-file=token=FILE --dry-run=client -o yaml | kubectl apply -f -
# If the CE's authority is not among the system's, put its certificate in `ca`.
apiVersion: sweepgrid.dev/v1alpha1
kind: BackendPool
metadata: {name: grid}
spec:
  arc:
    url: https://ce.example.org/arex
    secretRef: {name: grid-token}
    queue: long
  limits: {cpu: 400, cpuPerJob: 8, walltime: 12h}
