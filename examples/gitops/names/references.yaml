nameReference:
  - kind: ConfigMap
    version: v1
    fieldSpecs:
      - {group: sweepgrid.dev, kind: Sweep, path: spec/parameters/table/configMapKeyRef/name}
      - {group: sweepgrid.dev, kind: Sweep, path: spec/parameters/zip/table/configMapKeyRef/name}
      - {group: sweepgrid.dev, kind: Sweep, path: spec/parameters/concat/table/configMapKeyRef/name}
      - {group: sweepgrid.dev, kind: Sweep, path: spec/parameters/zip/zip/table/configMapKeyRef/name}
      - {group: sweepgrid.dev, kind: Sweep, path: spec/parameters/zip/concat/table/configMapKeyRef/name}
      - {group: sweepgrid.dev, kind: Sweep, path: spec/parameters/concat/zip/table/configMapKeyRef/name}
      - {group: sweepgrid.dev, kind: Sweep, path: spec/parameters/concat/concat/table/configMapKeyRef/name}
      - {group: sweepgrid.dev, kind: Sweep, path: spec/task/files/configMapKeyRef/name}
      - {group: sweepgrid.dev, kind: Sweep, path: spec/task/env/valueFrom/configMapKeyRef/name}
      - {group: sweepgrid.dev, kind: Sweep, path: spec/stepDefaults/files/configMapKeyRef/name}
      - {group: sweepgrid.dev, kind: Sweep, path: spec/stepDefaults/env/valueFrom/configMapKeyRef/name}
      - {group: sweepgrid.dev, kind: Sweep, path: spec/steps/files/configMapKeyRef/name}
      - {group: sweepgrid.dev, kind: Sweep, path: spec/steps/env/valueFrom/configMapKeyRef/name}
  - kind: Secret
    version: v1
    fieldSpecs:
      - {group: sweepgrid.dev, kind: Sweep, path: spec/task/env/valueFrom/secretKeyRef/name}
      - {group: sweepgrid.dev, kind: Sweep, path: spec/stepDefaults/env/valueFrom/secretKeyRef/name}
      - {group: sweepgrid.dev, kind: Sweep, path: spec/steps/env/valueFrom/secretKeyRef/name}
      - {group: sweepgrid.dev, kind: BackendPool, path: spec/ssh/secretRef/name}
      - {group: sweepgrid.dev, kind: BackendPool, path: spec/arc/secretRef/name}
      - {group: sweepgrid.dev, kind: BackendPool, path: spec/kubernetes/imagePullSecrets/name}
      - {group: sweepgrid.dev, kind: BackendPool, path: spec/workers/userDataSecretRef/name}
      - {group: sweepgrid.dev, kind: BackendPool, path: spec/workers/ec2/secretRef/name}
      - {group: sweepgrid.dev, kind: BackendPool, path: spec/workers/libvirt/ssh/secretRef/name}
  - kind: PersistentVolumeClaim
    version: v1
    fieldSpecs:
      - {group: sweepgrid.dev, kind: BackendPool, path: spec/kubernetes/claims/name}
  - kind: BackendPool
    group: sweepgrid.dev
    fieldSpecs:
      - {group: sweepgrid.dev, kind: Sweep, path: spec/pools}
      - {group: sweepgrid.dev, kind: Sweep, path: spec/steps/pools}
