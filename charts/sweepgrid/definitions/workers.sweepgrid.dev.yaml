---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: workers.sweepgrid.dev
spec:
  group: sweepgrid.dev
  names:
    categories:
    - sweepgrid
    kind: Worker
    plural: workers
    singular: worker
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.pool
      name: Pool
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.instance
      name: Instance
      type: string
    - jsonPath: .status.jobs
      name: Jobs
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.address
      name: Address
      priority: 1
      type: string
    - jsonPath: .status.message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          A Worker is one VM of a pool, and only the operator writes it. Deleting a
          Worker lets its running tasks finish, and then terminates the VM.
        properties:
          spec:
            description: >-
              Says which pool the VM belongs to. In the cloud, the VM is tagged with the name
              of the Worker.
            properties:
              pool:
                description: The name of the BackendPool that the VM works for.
                type: string
            required:
            - pool
            type: object
          status:
            description: The current state of the VM.
            nullable: true
            properties:
              address:
                description: The network address of the VM. It is absent until the cloud has assigned one.
                nullable: true
                type: string
              instance:
                description: The name by which the cloud knows the VM, such as an EC2 instance ID.
                nullable: true
                type: string
              jobs:
                description: The number of sweepgrid's jobs on the VM.
                format: int64
                nullable: true
                type: integer
              joinTime:
                description: The time at which the VM was first able to take a job.
                format: date-time
                nullable: true
                type: string
              message:
                description: Says why the VM has not joined the pool yet, or why it is leaving the pool.
                nullable: true
                type: string
              phase:
                description: |-
                  The state of the VM in one word. It is `Launching` until the cloud has answered, `Booting` until the VM has joined
                  the pool, and `Ready` while the VM takes jobs. It is `Draining` while the VM's last tasks finish, and `Terminating`
                  until the cloud shows that the VM is gone.
                enum:
                - Launching
                - Booting
                - Ready
                - Draining
                - Terminating
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: Worker
        type: object
    selectableFields:
    - jsonPath: .spec.pool
    served: true
    storage: true
    subresources:
      status: {}
