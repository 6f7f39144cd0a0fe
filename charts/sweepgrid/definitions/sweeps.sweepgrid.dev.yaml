---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: sweeps.sweepgrid.dev
spec:
  group: sweepgrid.dev
  names:
    categories:
    - sweepgrid
    kind: Sweep
    plural: sweeps
    singular: sweep
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.progress
      name: Progress
      type: string
    - jsonPath: .status.tasks.running
      name: Running
      type: integer
    - jsonPath: .status.tasks.failed
      name: Failed
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A Sweep runs one command at every point of a parameter space.
        properties:
          spec:
            description: |-
              What the Sweep runs, and the parameter space that it runs over. The Sweep is done when every point of the space has
              a result.
            properties:
              maxFailures:
                description: |-
                  How many tasks may fail, as a count or as a percentage such as "5%". When more have failed, the Sweep stops and
                  cancels its other tasks. By default the Sweep stops only if the first 20 tasks to end have all failed, or if
                  every task has failed.
                maximum: 10000000.0
                minimum: 0.0
                nullable: true
                pattern: ^(100|[0-9]{1,2}(\.[0-9]+)?)%$
                x-kubernetes-int-or-string: true
              maxKept:
                description: |-
                  How much the Sweep may store of the files that no `outputs` field names, such as `100Gi`. The same limit applies
                  separately to long logs. Once a limit is reached, the results column `sweep_left_out` says what was not stored.
                  The default is `20Gi`.
                maximum: 2147483647.0
                minimum: 0.0
                nullable: true
                pattern: ^[0-9]{1,18}(\.[0-9]{1,9})?(m|k|[MGT]|[KMGT]i)?$
                x-kubernetes-int-or-string: true
              maxParallel:
                description: |-
                  The largest number of the Sweep's tasks that may run at once, counted over all pools and steps. It is like the
                  `%` limit of a Slurm job array. By default a search runs at most an eighth of its trials at once.
                format: int32
                maximum: 10000000.0
                minimum: 1.0
                nullable: true
                type: integer
              onDelete:
                description: |-
                  What happens to the stored results when the Sweep is deleted. `KeepResults`, the default, keeps them for a later
                  Sweep of the same name. `DeleteResults` removes them, with the logs. The Sweep's jobs are cancelled in both cases.
                enum:
                - KeepResults
                - DeleteResults
                nullable: true
                type: string
              parameters:
                description: |-
                  The entries that define the parameter space. The Sweep runs every combination of their values, like Python's
                  `itertools.product`, and the last entry varies fastest. One combination is called a point. A Sweep can have at
                  most 10 million points. Only a Sweep with a `search` may leave this field out.
                items:
                  description: |-
                    One entry, with exactly one of `values`, `range`, `spaced`, `zip`, `concat`, `table` and `sample`.
                    One entry of the parameter space. Give exactly one of `values`, `range`, `spaced`, `zip`, `concat`, `table` and
                    `sample`.
                  oneOf:
                  - required:
                    - name
                    - values
                  - required:
                    - name
                    - range
                  - required:
                    - name
                    - spaced
                  - required:
                    - zip
                  - required:
                    - concat
                  - required:
                    - table
                  - required:
                    - sample
                  properties:
                    allowShellNames:
                      description: |-
                        If true, this entry may use parameter names that a shell sets itself, such as `RANDOM` or `SECONDS`. The value
                        of such a parameter reaches the task as `$(name)` in `command`, but does not reach a shell script as a variable.
                        The default is false.
                      nullable: true
                      type: boolean
                    concat:
                      description: |-
                        Lists the points of several entries one after another, like Python's `itertools.chain`. The entries must all
                        define the same parameter names. `zip` and `concat` can be nested at most two deep.
                      items:
                        oneOf:
                        - required:
                          - name
                          - values
                        - required:
                          - name
                          - range
                        - required:
                          - name
                          - spaced
                        - required:
                          - zip
                        - required:
                          - concat
                        - required:
                          - table
                        - required:
                          - sample
                        properties:
                          allowShellNames:
                            nullable: true
                            type: boolean
                          concat:
                            items:
                              oneOf:
                              - required:
                                - name
                                - values
                              - required:
                                - name
                                - range
                              - required:
                                - name
                                - spaced
                              - required:
                                - zip
                              - required:
                                - concat
                              - required:
                                - table
                              - required:
                                - sample
                              properties:
                                allowShellNames:
                                  nullable: true
                                  type: boolean
                                concat:
                                  items:
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: array
                                  x-kubernetes-validations:
                                  - message: >-
                                      is nested 3 deep, and the limit for zip and concat is 2; flatten it, or use a
                                      table
                                    rule: "false"
                                name:
                                  maxLength: 63
                                  minLength: 1
                                  nullable: true
                                  pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                                  type: string
                                range:
                                  nullable: true
                                  properties:
                                    from:
                                      x-kubernetes-preserve-unknown-fields: true
                                    step:
                                      x-kubernetes-preserve-unknown-fields: true
                                    to:
                                      x-kubernetes-preserve-unknown-fields: true
                                    width:
                                      format: int32
                                      maximum: 64.0
                                      minimum: 1.0
                                      nullable: true
                                      type: integer
                                  required:
                                  - from
                                  - to
                                  type: object
                                sample:
                                  nullable: true
                                  properties:
                                    count:
                                      format: int64
                                      minimum: 1.0
                                      type: integer
                                    method:
                                      enum:
                                      - Sobol
                                      - LatinHypercube
                                      - Random
                                      type: string
                                    ranges:
                                      items:
                                        properties:
                                          from:
                                            x-kubernetes-preserve-unknown-fields: true
                                          integer:
                                            nullable: true
                                            type: boolean
                                          name:
                                            maxLength: 63
                                            minLength: 1
                                            pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                                            type: string
                                          scale:
                                            enum:
                                            - Linear
                                            - Log
                                            nullable: true
                                            type: string
                                          to:
                                            x-kubernetes-preserve-unknown-fields: true
                                          values:
                                            items:
                                              x-kubernetes-preserve-unknown-fields: true
                                            maxItems: 100000
                                            minItems: 1
                                            nullable: true
                                            type: array
                                            x-kubernetes-list-type: atomic
                                        required:
                                        - name
                                        type: object
                                      maxItems: 1000
                                      minItems: 1
                                      type: array
                                      x-kubernetes-list-type: atomic
                                    seed:
                                      format: int64
                                      maximum: 9007199254740991.0
                                      minimum: 0.0
                                      nullable: true
                                      type: integer
                                  required:
                                  - count
                                  - method
                                  - ranges
                                  type: object
                                spaced:
                                  nullable: true
                                  properties:
                                    count:
                                      format: int64
                                      minimum: 1.0
                                      type: integer
                                    from:
                                      x-kubernetes-preserve-unknown-fields: true
                                    scale:
                                      enum:
                                      - Linear
                                      - Log
                                      nullable: true
                                      type: string
                                    to:
                                      x-kubernetes-preserve-unknown-fields: true
                                  required:
                                  - count
                                  - from
                                  - to
                                  type: object
                                table:
                                  nullable: true
                                  properties:
                                    allRows:
                                      nullable: true
                                      type: boolean
                                    columns:
                                      items:
                                        maxLength: 63
                                        minLength: 1
                                        pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                                        type: string
                                      maxItems: 1000
                                      minItems: 1
                                      nullable: true
                                      type: array
                                      x-kubernetes-list-type: atomic
                                    configMapKeyRef:
                                      nullable: true
                                      properties:
                                        key:
                                          maxLength: 253
                                          pattern: ^[A-Za-z0-9_.-]+$
                                          type: string
                                        name:
                                          maxLength: 253
                                          pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                                          type: string
                                        optional:
                                          nullable: true
                                          type: boolean
                                      required:
                                      - key
                                      - name
                                      type: object
                                    csv:
                                      nullable: true
                                      type: string
                                    delimiter:
                                      nullable: true
                                      pattern: ^[\t !#-/:-@\[-`{-~]$
                                      type: string
                                    encoding:
                                      maxLength: 40
                                      minLength: 1
                                      nullable: true
                                      type: string
                                    local:
                                      maxLength: 4000
                                      minLength: 1
                                      nullable: true
                                      type: string
                                      x-kubernetes-validations:
                                      - message: >-
                                          names a file on your machine, which kubectl does not send; use `sweepgrid apply
                                          -f FILE`
                                        rule: "false"
                                    output:
                                      maxLength: 1024
                                      minLength: 1
                                      nullable: true
                                      type: string
                                    step:
                                      maxLength: 40
                                      minLength: 1
                                      nullable: true
                                      type: string
                                    stored:
                                      maxLength: 4096
                                      minLength: 1
                                      nullable: true
                                      type: string
                                  type: object
                                values:
                                  items:
                                    x-kubernetes-preserve-unknown-fields: true
                                  maxItems: 100000
                                  minItems: 1
                                  nullable: true
                                  type: array
                                  x-kubernetes-list-type: atomic
                                zip:
                                  items:
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: array
                                  x-kubernetes-validations:
                                  - message: >-
                                      is nested 3 deep, and the limit for zip and concat is 2; flatten it, or use a
                                      table
                                    rule: "false"
                              type: object
                            maxItems: 1000
                            minItems: 1
                            type: array
                            x-kubernetes-list-type: atomic
                          name:
                            maxLength: 63
                            minLength: 1
                            nullable: true
                            pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                            type: string
                          range:
                            nullable: true
                            properties:
                              from:
                                x-kubernetes-preserve-unknown-fields: true
                              step:
                                x-kubernetes-preserve-unknown-fields: true
                              to:
                                x-kubernetes-preserve-unknown-fields: true
                              width:
                                format: int32
                                maximum: 64.0
                                minimum: 1.0
                                nullable: true
                                type: integer
                            required:
                            - from
                            - to
                            type: object
                          sample:
                            nullable: true
                            properties:
                              count:
                                format: int64
                                minimum: 1.0
                                type: integer
                              method:
                                enum:
                                - Sobol
                                - LatinHypercube
                                - Random
                                type: string
                              ranges:
                                items:
                                  properties:
                                    from:
                                      x-kubernetes-preserve-unknown-fields: true
                                    integer:
                                      nullable: true
                                      type: boolean
                                    name:
                                      maxLength: 63
                                      minLength: 1
                                      pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                                      type: string
                                    scale:
                                      enum:
                                      - Linear
                                      - Log
                                      nullable: true
                                      type: string
                                    to:
                                      x-kubernetes-preserve-unknown-fields: true
                                    values:
                                      items:
                                        x-kubernetes-preserve-unknown-fields: true
                                      maxItems: 100000
                                      minItems: 1
                                      nullable: true
                                      type: array
                                      x-kubernetes-list-type: atomic
                                  required:
                                  - name
                                  type: object
                                maxItems: 1000
                                minItems: 1
                                type: array
                                x-kubernetes-list-type: atomic
                              seed:
                                format: int64
                                maximum: 9007199254740991.0
                                minimum: 0.0
                                nullable: true
                                type: integer
                            required:
                            - count
                            - method
                            - ranges
                            type: object
                          spaced:
                            nullable: true
                            properties:
                              count:
                                format: int64
                                minimum: 1.0
                                type: integer
                              from:
                                x-kubernetes-preserve-unknown-fields: true
                              scale:
                                enum:
                                - Linear
                                - Log
                                nullable: true
                                type: string
                              to:
                                x-kubernetes-preserve-unknown-fields: true
                            required:
                            - count
                            - from
                            - to
                            type: object
                          table:
                            nullable: true
                            properties:
                              allRows:
                                nullable: true
                                type: boolean
                              columns:
                                items:
                                  maxLength: 63
                                  minLength: 1
                                  pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                                  type: string
                                maxItems: 1000
                                minItems: 1
                                nullable: true
                                type: array
                                x-kubernetes-list-type: atomic
                              configMapKeyRef:
                                nullable: true
                                properties:
                                  key:
                                    maxLength: 253
                                    pattern: ^[A-Za-z0-9_.-]+$
                                    type: string
                                  name:
                                    maxLength: 253
                                    pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                                    type: string
                                  optional:
                                    nullable: true
                                    type: boolean
                                required:
                                - key
                                - name
                                type: object
                              csv:
                                nullable: true
                                type: string
                              delimiter:
                                nullable: true
                                pattern: ^[\t !#-/:-@\[-`{-~]$
                                type: string
                              encoding:
                                maxLength: 40
                                minLength: 1
                                nullable: true
                                type: string
                              local:
                                maxLength: 4000
                                minLength: 1
                                nullable: true
                                type: string
                                x-kubernetes-validations:
                                - message: >-
                                    names a file on your machine, which kubectl does not send; use `sweepgrid apply
                                    -f FILE`
                                  rule: "false"
                              output:
                                maxLength: 1024
                                minLength: 1
                                nullable: true
                                type: string
                              step:
                                maxLength: 40
                                minLength: 1
                                nullable: true
                                type: string
                              stored:
                                maxLength: 4096
                                minLength: 1
                                nullable: true
                                type: string
                            type: object
                          values:
                            items:
                              x-kubernetes-preserve-unknown-fields: true
                            maxItems: 100000
                            minItems: 1
                            nullable: true
                            type: array
                            x-kubernetes-list-type: atomic
                          zip:
                            items:
                              oneOf:
                              - required:
                                - name
                                - values
                              - required:
                                - name
                                - range
                              - required:
                                - name
                                - spaced
                              - required:
                                - zip
                              - required:
                                - concat
                              - required:
                                - table
                              - required:
                                - sample
                              properties:
                                allowShellNames:
                                  nullable: true
                                  type: boolean
                                concat:
                                  items:
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: array
                                  x-kubernetes-validations:
                                  - message: >-
                                      is nested 3 deep, and the limit for zip and concat is 2; flatten it, or use a
                                      table
                                    rule: "false"
                                name:
                                  maxLength: 63
                                  minLength: 1
                                  nullable: true
                                  pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                                  type: string
                                range:
                                  nullable: true
                                  properties:
                                    from:
                                      x-kubernetes-preserve-unknown-fields: true
                                    step:
                                      x-kubernetes-preserve-unknown-fields: true
                                    to:
                                      x-kubernetes-preserve-unknown-fields: true
                                    width:
                                      format: int32
                                      maximum: 64.0
                                      minimum: 1.0
                                      nullable: true
                                      type: integer
                                  required:
                                  - from
                                  - to
                                  type: object
                                sample:
                                  nullable: true
                                  properties:
                                    count:
                                      format: int64
                                      minimum: 1.0
                                      type: integer
                                    method:
                                      enum:
                                      - Sobol
                                      - LatinHypercube
                                      - Random
                                      type: string
                                    ranges:
                                      items:
                                        properties:
                                          from:
                                            x-kubernetes-preserve-unknown-fields: true
                                          integer:
                                            nullable: true
                                            type: boolean
                                          name:
                                            maxLength: 63
                                            minLength: 1
                                            pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                                            type: string
                                          scale:
                                            enum:
                                            - Linear
                                            - Log
                                            nullable: true
                                            type: string
                                          to:
                                            x-kubernetes-preserve-unknown-fields: true
                                          values:
                                            items:
                                              x-kubernetes-preserve-unknown-fields: true
                                            maxItems: 100000
                                            minItems: 1
                                            nullable: true
                                            type: array
                                            x-kubernetes-list-type: atomic
                                        required:
                                        - name
                                        type: object
                                      maxItems: 1000
                                      minItems: 1
                                      type: array
                                      x-kubernetes-list-type: atomic
                                    seed:
                                      format: int64
                                      maximum: 9007199254740991.0
                                      minimum: 0.0
                                      nullable: true
                                      type: integer
                                  required:
                                  - count
                                  - method
                                  - ranges
                                  type: object
                                spaced:
                                  nullable: true
                                  properties:
                                    count:
                                      format: int64
                                      minimum: 1.0
                                      type: integer
                                    from:
                                      x-kubernetes-preserve-unknown-fields: true
                                    scale:
                                      enum:
                                      - Linear
                                      - Log
                                      nullable: true
                                      type: string
                                    to:
                                      x-kubernetes-preserve-unknown-fields: true
                                  required:
                                  - count
                                  - from
                                  - to
                                  type: object
                                table:
                                  nullable: true
                                  properties:
                                    allRows:
                                      nullable: true
                                      type: boolean
                                    columns:
                                      items:
                                        maxLength: 63
                                        minLength: 1
                                        pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                                        type: string
                                      maxItems: 1000
                                      minItems: 1
                                      nullable: true
                                      type: array
                                      x-kubernetes-list-type: atomic
                                    configMapKeyRef:
                                      nullable: true
                                      properties:
                                        key:
                                          maxLength: 253
                                          pattern: ^[A-Za-z0-9_.-]+$
                                          type: string
                                        name:
                                          maxLength: 253
                                          pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                                          type: string
                                        optional:
                                          nullable: true
                                          type: boolean
                                      required:
                                      - key
                                      - name
                                      type: object
                                    csv:
                                      nullable: true
                                      type: string
                                    delimiter:
                                      nullable: true
                                      pattern: ^[\t !#-/:-@\[-`{-~]$
                                      type: string
                                    encoding:
                                      maxLength: 40
                                      minLength: 1
                                      nullable: true
                                      type: string
                                    local:
                                      maxLength: 4000
                                      minLength: 1
                                      nullable: true
                                      type: string
                                      x-kubernetes-validations:
                                      - message: >-
                                          names a file on your machine, which kubectl does not send; use `sweepgrid apply
                                          -f FILE`
                                        rule: "false"
                                    output:
                                      maxLength: 1024
                                      minLength: 1
                                      nullable: true
                                      type: string
                                    step:
                                      maxLength: 40
                                      minLength: 1
                                      nullable: true
                                      type: string
                                    stored:
                                      maxLength: 4096
                                      minLength: 1
                                      nullable: true
                                      type: string
                                  type: object
                                values:
                                  items:
                                    x-kubernetes-preserve-unknown-fields: true
                                  maxItems: 100000
                                  minItems: 1
                                  nullable: true
                                  type: array
                                  x-kubernetes-list-type: atomic
                                zip:
                                  items:
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: array
                                  x-kubernetes-validations:
                                  - message: >-
                                      is nested 3 deep, and the limit for zip and concat is 2; flatten it, or use a
                                      table
                                    rule: "false"
                              type: object
                            maxItems: 1000
                            minItems: 1
                            type: array
                            x-kubernetes-list-type: atomic
                        type: object
                      maxItems: 1000
                      minItems: 1
                      type: array
                      x-kubernetes-list-type: atomic
                    name:
                      description: |-
                        The name of the parameter that `values`, `range` or `spaced` defines. It consists of letters, digits and
                        underscores, and does not start with a digit. A task gets the value in the environment variable of this name,
                        and as `$(name)` in `command`.
                      maxLength: 63
                      minLength: 1
                      nullable: true
                      pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                      type: string
                    range:
                      description: |-
                        Gives the parameter the numbers from `from` to `to`, in equal steps. Unlike Python's `range`, it includes both
                        ends.
                      nullable: true
                      properties:
                        from:
                          description: The first number of the range.
                          x-kubernetes-preserve-unknown-fields: true
                        step:
                          description: |-
                            The difference between one number and the next, which is added in exact decimal arithmetic. A negative step
                            counts down. The default is 1.
                          x-kubernetes-preserve-unknown-fields: true
                        to:
                          description: >-
                            The end of the range. It is included if a step lands on it, and the numbers
                            never go past it.
                          x-kubernetes-preserve-unknown-fields: true
                        width:
                          description: |-
                            Pads each number with zeros, so that it has at least this many digits before the decimal point. With `width: 3`,
                            7 becomes `007`.
                          format: int32
                          maximum: 64.0
                          minimum: 1.0
                          nullable: true
                          type: integer
                      required:
                      - from
                      - to
                      type: object
                    sample:
                      description: |-
                        Draws `count` points from the ranges of several parameters at once. The points are the same on every machine and
                        in every release of sweepgrid.
                      nullable: true
                      properties:
                        count:
                          description: |-
                            How many points to draw. If you raise the count later, `Sobol` and `Random` keep the earlier points, and
                            `LatinHypercube` changes them all.
                          format: int64
                          minimum: 1.0
                          type: integer
                        method:
                          description: |-
                            How the points are chosen. `Sobol` fills the space evenly, and does so best when `count` is a power of two.
                            `LatinHypercube` cuts each range into `count` equal parts, and puts one point in each part. `Random` draws every
                            point independently.
                          enum:
                          - Sobol
                          - LatinHypercube
                          - Random
                          type: string
                        ranges:
                          description: |-
                            The parameters to sample. Each has either `from` and `to`, or `values`. The order of this list does not change
                            the points.
                          items:
                            description: One parameter of a sample, with `from` and `to`, or with `values`.
                            properties:
                              from:
                                description: The lower end of the range that the parameter is drawn from.
                                x-kubernetes-preserve-unknown-fields: true
                              integer:
                                description: |-
                                  If true, the parameter takes whole numbers, and both ends of the range can be drawn. By default it takes numbers
                                  with 12 significant digits.
                                nullable: true
                                type: boolean
                              name:
                                description: >-
                                  The name of the parameter. It consists of letters, digits and underscores, and
                                  does not start with a digit.
                                maxLength: 63
                                minLength: 1
                                pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                                type: string
                              scale:
                                description: |-
                                  How the numbers are spread between `from` and `to`. `Linear`, the default, spreads them evenly. `Log` spreads their
                                  logarithms evenly, and needs both ends to be above 0.
                                enum:
                                - Linear
                                - Log
                                nullable: true
                                type: string
                              to:
                                description: The upper end of the range that the parameter is drawn from.
                                x-kubernetes-preserve-unknown-fields: true
                              values:
                                description: |-
                                  Strings, numbers or booleans that the parameter is drawn from, in place of `from` and `to`. All of the values
                                  are equally likely.
                                items:
                                  x-kubernetes-preserve-unknown-fields: true
                                maxItems: 100000
                                minItems: 1
                                nullable: true
                                type: array
                                x-kubernetes-list-type: atomic
                            required:
                            - name
                            type: object
                          maxItems: 1000
                          minItems: 1
                          type: array
                          x-kubernetes-list-type: atomic
                        seed:
                          description: |-
                            The seed of the sample. Each seed gives different points. The default is 0, with which `Sobol` is the plain,
                            unscrambled sequence of Joe and Kuo.
                          format: int64
                          maximum: 9007199254740991.0
                          minimum: 0.0
                          nullable: true
                          type: integer
                      required:
                      - count
                      - method
                      - ranges
                      type: object
                    spaced:
                      description: |-
                        Gives the parameter `count` numbers from `from` to `to`, on a linear or a logarithmic scale, like NumPy's
                        `linspace` and `geomspace`. Each number has 12 significant digits.
                      nullable: true
                      properties:
                        count:
                          description: How many numbers the series has. With a count of 1, the only number is `from`.
                          format: int64
                          minimum: 1.0
                          type: integer
                        from:
                          description: The first number of the series.
                          x-kubernetes-preserve-unknown-fields: true
                        scale:
                          description: |-
                            How the numbers are spread between `from` and `to`. `Linear`, the default, spreads them evenly. `Log` spreads their
                            logarithms evenly, and needs both ends to be above 0.
                          enum:
                          - Linear
                          - Log
                          nullable: true
                          type: string
                        to:
                          description: The last number of the series.
                          x-kubernetes-preserve-unknown-fields: true
                      required:
                      - count
                      - from
                      - to
                      type: object
                    table:
                      description: |-
                        Reads a table, such as a CSV file. The header names the parameters, each row is one point, and the cells stay
                        text. Give exactly one of `local`, `csv`, `configMapKeyRef`, `stored` and `step`.
                      nullable: true
                      properties:
                        allRows:
                          description: |-
                            If true, every row of the table is a point, even a row that looks like totals or units. The default is false,
                            and a table with such a row is then refused.
                          nullable: true
                          type: boolean
                        columns:
                          description: The names of the columns. Give them only if the file has no header.
                          items:
                            maxLength: 63
                            minLength: 1
                            pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                            type: string
                          maxItems: 1000
                          minItems: 1
                          nullable: true
                          type: array
                          x-kubernetes-list-type: atomic
                        configMapKeyRef:
                          description: |-
                            Reads the table from a key of a ConfigMap, in its `data` or `binaryData`. A change to that value counts as an
                            edit of the Sweep.
                          nullable: true
                          properties:
                            key:
                              description: The key within the ConfigMap or Secret whose value is used.
                              maxLength: 253
                              pattern: ^[A-Za-z0-9_.-]+$
                              type: string
                            name:
                              description: The name of the ConfigMap or Secret, which must be in the Sweep's namespace.
                              maxLength: 253
                              pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                              type: string
                            optional:
                              description: |-
                                If true, the Sweep runs without the value when the object or the key is missing. By default the Sweep waits
                                until both exist. A table cannot be optional.
                              nullable: true
                              type: boolean
                          required:
                          - key
                          - name
                          type: object
                        csv:
                          description: The text of the table, written directly in the Sweep.
                          nullable: true
                          type: string
                        delimiter:
                          description: |-
                            The one character that separates the cells, such as "," or "\t". A space means that the columns are aligned with
                            spaces. By default sweepgrid detects the delimiter.
                          nullable: true
                          pattern: ^[\t !#-/:-@\[-`{-~]$
                          type: string
                        encoding:
                          description: |-
                            The encoding of the file, such as `windows-1252` or `shift_jis`. It is needed only if the file is not UTF-8 and
                            does not start with a byte order mark (BOM).
                          maxLength: 40
                          minLength: 1
                          nullable: true
                          type: string
                        local:
                          description: |-
                            Reads the table from a file on your machine, relative to the manifest. `sweepgrid run` and `sweepgrid apply` send
                            the file, and kubectl cannot.
                          maxLength: 4000
                          minLength: 1
                          nullable: true
                          type: string
                          x-kubernetes-validations:
                          - message: >-
                              names a file on your machine, which kubectl does not send; use `sweepgrid apply
                              -f FILE`
                            rule: "false"
                        output:
                          description: >-
                            The path of the file that `step` writes the table to, relative to the task's
                            directory.
                          maxLength: 1024
                          minLength: 1
                          nullable: true
                          type: string
                        step:
                          description: |-
                            The name of the workflow step that writes the table, to the file that `output` names. Steps that run over the
                            table's columns get their tasks when the writing step has ended.
                          maxLength: 40
                          minLength: 1
                          nullable: true
                          type: string
                        stored:
                          description: |-
                            Reads the table from a file that `sweepgrid upload` has stored. Give the name of the upload, or `NAME/PATH` for
                            a file in an uploaded folder. Uploading the file again counts as an edit of the Sweep.
                          maxLength: 4096
                          minLength: 1
                          nullable: true
                          type: string
                      type: object
                    values:
                      description: |-
                        The values of the parameter, as a list of strings, numbers or booleans. A string reaches the task byte for byte,
                        and a number is written in plain decimal. Quote any value whose spelling matters, such as "010", "1.10" or "no".
                        One list may not mix booleans and strings.
                      items:
                        x-kubernetes-preserve-unknown-fields: true
                      maxItems: 100000
                      minItems: 1
                      nullable: true
                      type: array
                      x-kubernetes-list-type: atomic
                    zip:
                      description: |-
                        Pairs up the values of several entries, like Python's `zip`. The entries must have the same length. `zip` and
                        `concat` can be nested at most two deep.
                      items:
                        oneOf:
                        - required:
                          - name
                          - values
                        - required:
                          - name
                          - range
                        - required:
                          - name
                          - spaced
                        - required:
                          - zip
                        - required:
                          - concat
                        - required:
                          - table
                        - required:
                          - sample
                        properties:
                          allowShellNames:
                            nullable: true
                            type: boolean
                          concat:
                            items:
                              oneOf:
                              - required:
                                - name
                                - values
                              - required:
                                - name
                                - range
                              - required:
                                - name
                                - spaced
                              - required:
                                - zip
                              - required:
                                - concat
                              - required:
                                - table
                              - required:
                                - sample
                              properties:
                                allowShellNames:
                                  nullable: true
                                  type: boolean
                                concat:
                                  items:
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: array
                                  x-kubernetes-validations:
                                  - message: >-
                                      is nested 3 deep, and the limit for zip and concat is 2; flatten it, or use a
                                      table
                                    rule: "false"
                                name:
                                  maxLength: 63
                                  minLength: 1
                                  nullable: true
                                  pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                                  type: string
                                range:
                                  nullable: true
                                  properties:
                                    from:
                                      x-kubernetes-preserve-unknown-fields: true
                                    step:
                                      x-kubernetes-preserve-unknown-fields: true
                                    to:
                                      x-kubernetes-preserve-unknown-fields: true
                                    width:
                                      format: int32
                                      maximum: 64.0
                                      minimum: 1.0
                                      nullable: true
                                      type: integer
                                  required:
                                  - from
                                  - to
                                  type: object
                                sample:
                                  nullable: true
                                  properties:
                                    count:
                                      format: int64
                                      minimum: 1.0
                                      type: integer
                                    method:
                                      enum:
                                      - Sobol
                                      - LatinHypercube
                                      - Random
                                      type: string
                                    ranges:
                                      items:
                                        properties:
                                          from:
                                            x-kubernetes-preserve-unknown-fields: true
                                          integer:
                                            nullable: true
                                            type: boolean
                                          name:
                                            maxLength: 63
                                            minLength: 1
                                            pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                                            type: string
                                          scale:
                                            enum:
                                            - Linear
                                            - Log
                                            nullable: true
                                            type: string
                                          to:
                                            x-kubernetes-preserve-unknown-fields: true
                                          values:
                                            items:
                                              x-kubernetes-preserve-unknown-fields: true
                                            maxItems: 100000
                                            minItems: 1
                                            nullable: true
                                            type: array
                                            x-kubernetes-list-type: atomic
                                        required:
                                        - name
                                        type: object
                                      maxItems: 1000
                                      minItems: 1
                                      type: array
                                      x-kubernetes-list-type: atomic
                                    seed:
                                      format: int64
                                      maximum: 9007199254740991.0
                                      minimum: 0.0
                                      nullable: true
                                      type: integer
                                  required:
                                  - count
                                  - method
                                  - ranges
                                  type: object
                                spaced:
                                  nullable: true
                                  properties:
                                    count:
                                      format: int64
                                      minimum: 1.0
                                      type: integer
                                    from:
                                      x-kubernetes-preserve-unknown-fields: true
                                    scale:
                                      enum:
                                      - Linear
                                      - Log
                                      nullable: true
                                      type: string
                                    to:
                                      x-kubernetes-preserve-unknown-fields: true
                                  required:
                                  - count
                                  - from
                                  - to
                                  type: object
                                table:
                                  nullable: true
                                  properties:
                                    allRows:
                                      nullable: true
                                      type: boolean
                                    columns:
                                      items:
                                        maxLength: 63
                                        minLength: 1
                                        pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                                        type: string
                                      maxItems: 1000
                                      minItems: 1
                                      nullable: true
                                      type: array
                                      x-kubernetes-list-type: atomic
                                    configMapKeyRef:
                                      nullable: true
                                      properties:
                                        key:
                                          maxLength: 253
                                          pattern: ^[A-Za-z0-9_.-]+$
                                          type: string
                                        name:
                                          maxLength: 253
                                          pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                                          type: string
                                        optional:
                                          nullable: true
                                          type: boolean
                                      required:
                                      - key
                                      - name
                                      type: object
                                    csv:
                                      nullable: true
                                      type: string
                                    delimiter:
                                      nullable: true
                                      pattern: ^[\t !#-/:-@\[-`{-~]$
                                      type: string
                                    encoding:
                                      maxLength: 40
                                      minLength: 1
                                      nullable: true
                                      type: string
                                    local:
                                      maxLength: 4000
                                      minLength: 1
                                      nullable: true
                                      type: string
                                      x-kubernetes-validations:
                                      - message: >-
                                          names a file on your machine, which kubectl does not send; use `sweepgrid apply
                                          -f FILE`
                                        rule: "false"
                                    output:
                                      maxLength: 1024
                                      minLength: 1
                                      nullable: true
                                      type: string
                                    step:
                                      maxLength: 40
                                      minLength: 1
                                      nullable: true
                                      type: string
                                    stored:
                                      maxLength: 4096
                                      minLength: 1
                                      nullable: true
                                      type: string
                                  type: object
                                values:
                                  items:
                                    x-kubernetes-preserve-unknown-fields: true
                                  maxItems: 100000
                                  minItems: 1
                                  nullable: true
                                  type: array
                                  x-kubernetes-list-type: atomic
                                zip:
                                  items:
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: array
                                  x-kubernetes-validations:
                                  - message: >-
                                      is nested 3 deep, and the limit for zip and concat is 2; flatten it, or use a
                                      table
                                    rule: "false"
                              type: object
                            maxItems: 1000
                            minItems: 1
                            type: array
                            x-kubernetes-list-type: atomic
                          name:
                            maxLength: 63
                            minLength: 1
                            nullable: true
                            pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                            type: string
                          range:
                            nullable: true
                            properties:
                              from:
                                x-kubernetes-preserve-unknown-fields: true
                              step:
                                x-kubernetes-preserve-unknown-fields: true
                              to:
                                x-kubernetes-preserve-unknown-fields: true
                              width:
                                format: int32
                                maximum: 64.0
                                minimum: 1.0
                                nullable: true
                                type: integer
                            required:
                            - from
                            - to
                            type: object
                          sample:
                            nullable: true
                            properties:
                              count:
                                format: int64
                                minimum: 1.0
                                type: integer
                              method:
                                enum:
                                - Sobol
                                - LatinHypercube
                                - Random
                                type: string
                              ranges:
                                items:
                                  properties:
                                    from:
                                      x-kubernetes-preserve-unknown-fields: true
                                    integer:
                                      nullable: true
                                      type: boolean
                                    name:
                                      maxLength: 63
                                      minLength: 1
                                      pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                                      type: string
                                    scale:
                                      enum:
                                      - Linear
                                      - Log
                                      nullable: true
                                      type: string
                                    to:
                                      x-kubernetes-preserve-unknown-fields: true
                                    values:
                                      items:
                                        x-kubernetes-preserve-unknown-fields: true
                                      maxItems: 100000
                                      minItems: 1
                                      nullable: true
                                      type: array
                                      x-kubernetes-list-type: atomic
                                  required:
                                  - name
                                  type: object
                                maxItems: 1000
                                minItems: 1
                                type: array
                                x-kubernetes-list-type: atomic
                              seed:
                                format: int64
                                maximum: 9007199254740991.0
                                minimum: 0.0
                                nullable: true
                                type: integer
                            required:
                            - count
                            - method
                            - ranges
                            type: object
                          spaced:
                            nullable: true
                            properties:
                              count:
                                format: int64
                                minimum: 1.0
                                type: integer
                              from:
                                x-kubernetes-preserve-unknown-fields: true
                              scale:
                                enum:
                                - Linear
                                - Log
                                nullable: true
                                type: string
                              to:
                                x-kubernetes-preserve-unknown-fields: true
                            required:
                            - count
                            - from
                            - to
                            type: object
                          table:
                            nullable: true
                            properties:
                              allRows:
                                nullable: true
                                type: boolean
                              columns:
                                items:
                                  maxLength: 63
                                  minLength: 1
                                  pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                                  type: string
                                maxItems: 1000
                                minItems: 1
                                nullable: true
                                type: array
                                x-kubernetes-list-type: atomic
                              configMapKeyRef:
                                nullable: true
                                properties:
                                  key:
                                    maxLength: 253
                                    pattern: ^[A-Za-z0-9_.-]+$
                                    type: string
                                  name:
                                    maxLength: 253
                                    pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                                    type: string
                                  optional:
                                    nullable: true
                                    type: boolean
                                required:
                                - key
                                - name
                                type: object
                              csv:
                                nullable: true
                                type: string
                              delimiter:
                                nullable: true
                                pattern: ^[\t !#-/:-@\[-`{-~]$
                                type: string
                              encoding:
                                maxLength: 40
                                minLength: 1
                                nullable: true
                                type: string
                              local:
                                maxLength: 4000
                                minLength: 1
                                nullable: true
                                type: string
                                x-kubernetes-validations:
                                - message: >-
                                    names a file on your machine, which kubectl does not send; use `sweepgrid apply
                                    -f FILE`
                                  rule: "false"
                              output:
                                maxLength: 1024
                                minLength: 1
                                nullable: true
                                type: string
                              step:
                                maxLength: 40
                                minLength: 1
                                nullable: true
                                type: string
                              stored:
                                maxLength: 4096
                                minLength: 1
                                nullable: true
                                type: string
                            type: object
                          values:
                            items:
                              x-kubernetes-preserve-unknown-fields: true
                            maxItems: 100000
                            minItems: 1
                            nullable: true
                            type: array
                            x-kubernetes-list-type: atomic
                          zip:
                            items:
                              oneOf:
                              - required:
                                - name
                                - values
                              - required:
                                - name
                                - range
                              - required:
                                - name
                                - spaced
                              - required:
                                - zip
                              - required:
                                - concat
                              - required:
                                - table
                              - required:
                                - sample
                              properties:
                                allowShellNames:
                                  nullable: true
                                  type: boolean
                                concat:
                                  items:
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: array
                                  x-kubernetes-validations:
                                  - message: >-
                                      is nested 3 deep, and the limit for zip and concat is 2; flatten it, or use a
                                      table
                                    rule: "false"
                                name:
                                  maxLength: 63
                                  minLength: 1
                                  nullable: true
                                  pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                                  type: string
                                range:
                                  nullable: true
                                  properties:
                                    from:
                                      x-kubernetes-preserve-unknown-fields: true
                                    step:
                                      x-kubernetes-preserve-unknown-fields: true
                                    to:
                                      x-kubernetes-preserve-unknown-fields: true
                                    width:
                                      format: int32
                                      maximum: 64.0
                                      minimum: 1.0
                                      nullable: true
                                      type: integer
                                  required:
                                  - from
                                  - to
                                  type: object
                                sample:
                                  nullable: true
                                  properties:
                                    count:
                                      format: int64
                                      minimum: 1.0
                                      type: integer
                                    method:
                                      enum:
                                      - Sobol
                                      - LatinHypercube
                                      - Random
                                      type: string
                                    ranges:
                                      items:
                                        properties:
                                          from:
                                            x-kubernetes-preserve-unknown-fields: true
                                          integer:
                                            nullable: true
                                            type: boolean
                                          name:
                                            maxLength: 63
                                            minLength: 1
                                            pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                                            type: string
                                          scale:
                                            enum:
                                            - Linear
                                            - Log
                                            nullable: true
                                            type: string
                                          to:
                                            x-kubernetes-preserve-unknown-fields: true
                                          values:
                                            items:
                                              x-kubernetes-preserve-unknown-fields: true
                                            maxItems: 100000
                                            minItems: 1
                                            nullable: true
                                            type: array
                                            x-kubernetes-list-type: atomic
                                        required:
                                        - name
                                        type: object
                                      maxItems: 1000
                                      minItems: 1
                                      type: array
                                      x-kubernetes-list-type: atomic
                                    seed:
                                      format: int64
                                      maximum: 9007199254740991.0
                                      minimum: 0.0
                                      nullable: true
                                      type: integer
                                  required:
                                  - count
                                  - method
                                  - ranges
                                  type: object
                                spaced:
                                  nullable: true
                                  properties:
                                    count:
                                      format: int64
                                      minimum: 1.0
                                      type: integer
                                    from:
                                      x-kubernetes-preserve-unknown-fields: true
                                    scale:
                                      enum:
                                      - Linear
                                      - Log
                                      nullable: true
                                      type: string
                                    to:
                                      x-kubernetes-preserve-unknown-fields: true
                                  required:
                                  - count
                                  - from
                                  - to
                                  type: object
                                table:
                                  nullable: true
                                  properties:
                                    allRows:
                                      nullable: true
                                      type: boolean
                                    columns:
                                      items:
                                        maxLength: 63
                                        minLength: 1
                                        pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                                        type: string
                                      maxItems: 1000
                                      minItems: 1
                                      nullable: true
                                      type: array
                                      x-kubernetes-list-type: atomic
                                    configMapKeyRef:
                                      nullable: true
                                      properties:
                                        key:
                                          maxLength: 253
                                          pattern: ^[A-Za-z0-9_.-]+$
                                          type: string
                                        name:
                                          maxLength: 253
                                          pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                                          type: string
                                        optional:
                                          nullable: true
                                          type: boolean
                                      required:
                                      - key
                                      - name
                                      type: object
                                    csv:
                                      nullable: true
                                      type: string
                                    delimiter:
                                      nullable: true
                                      pattern: ^[\t !#-/:-@\[-`{-~]$
                                      type: string
                                    encoding:
                                      maxLength: 40
                                      minLength: 1
                                      nullable: true
                                      type: string
                                    local:
                                      maxLength: 4000
                                      minLength: 1
                                      nullable: true
                                      type: string
                                      x-kubernetes-validations:
                                      - message: >-
                                          names a file on your machine, which kubectl does not send; use `sweepgrid apply
                                          -f FILE`
                                        rule: "false"
                                    output:
                                      maxLength: 1024
                                      minLength: 1
                                      nullable: true
                                      type: string
                                    step:
                                      maxLength: 40
                                      minLength: 1
                                      nullable: true
                                      type: string
                                    stored:
                                      maxLength: 4096
                                      minLength: 1
                                      nullable: true
                                      type: string
                                  type: object
                                values:
                                  items:
                                    x-kubernetes-preserve-unknown-fields: true
                                  maxItems: 100000
                                  minItems: 1
                                  nullable: true
                                  type: array
                                  x-kubernetes-list-type: atomic
                                zip:
                                  items:
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: array
                                  x-kubernetes-validations:
                                  - message: >-
                                      is nested 3 deep, and the limit for zip and concat is 2; flatten it, or use a
                                      table
                                    rule: "false"
                              type: object
                            maxItems: 1000
                            minItems: 1
                            type: array
                            x-kubernetes-list-type: atomic
                        type: object
                      maxItems: 1000
                      minItems: 1
                      type: array
                      x-kubernetes-list-type: atomic
                  type: object
                maxItems: 64
                minItems: 1
                type: array
                x-kubernetes-list-type: atomic
              placement:
                description: |-
                  Settings for how the tasks are spread over pools and packed into jobs. By default sweepgrid decides both from
                  the delays that it measures on each pool.
                nullable: true
                properties:
                  budget:
                    description: |-
                      The most that the Sweep may spend in all, in the unit of the pools' `price`. When that is used up, the Sweep goes
                      on with the free pools, or waits for the budget to be raised. In that case `sweepgrid run` stops.
                    format: double
                    maximum: 1000000000000.0
                    minimum: 0.0
                    nullable: true
                    type: number
                  deadline:
                    description: |-
                      When the Sweep should have ended: a time with its zone, such as `2027-03-05T17:00:00+01:00`, or a duration from the
                      Sweep's start, such as `6h`. With a deadline, the Sweep uses the pools that have no `price` first, and pays for
                      only as much as ends it in time. A Sweep that misses its deadline goes on.
                    maxLength: 64
                    minLength: 1
                    nullable: true
                    type: string
                  duplicateStragglers:
                    description: |-
                      If true, a task that is running late may get a second copy when no other work is left. The first copy to succeed
                      counts, and the other copy is cancelled. The default is false, because tasks may have side effects.
                    nullable: true
                    type: boolean
                  moveSlowTasks:
                    description: |-
                      If true, an attempt on a pool or a node that has proved slow is ended and started again elsewhere, when the Sweep
                      would end sooner for it. The two attempts never run at once, and the move uses no retry. The default is true,
                      unless the task's `retries` is 0 or the Sweep has `search.stopEarly`.
                    nullable: true
                    type: boolean
                  objective:
                    description: |-
                      What sweepgrid aims for when it divides the tasks among pools. `FinishSoonest`, the default, makes the last task end
                      as early as possible. `MeanOverhead` keeps the mean wait of a job low, and considers only `perJob` and `base` of
                      each pool's model.
                    enum:
                    - FinishSoonest
                    - MeanOverhead
                    nullable: true
                    type: string
                  pipelining:
                    description: |-
                      If true, which is the default, a task of a workflow starts as soon as its own inputs exist. If false, the task
                      waits until the earlier steps have ended completely.
                    nullable: true
                    type: boolean
                  tasksPerJob:
                    description: |-
                      Gives each job this many tasks when it is submitted, and no more afterwards. By default a job starts with a few
                      tasks, and is sent more for as long as that is useful.
                    format: int32
                    maximum: 10000.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                  waitTimeout:
                    description: |-
                      How long a job may wait in a queue, such as `50m`. After that the job is removed, and its tasks are placed
                      again. The timeout doubles each time in a row that it expires on the same pool. By default there is no timeout:
                      tasks leave a queued job when another job could finish them sooner, and a queued job is removed only if later
                      jobs overtake it.
                    maxLength: 32
                    nullable: true
                    pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                    type: string
                type: object
              pools:
                description: |-
                  The names of the BackendPools that the Sweep may run on. By default it runs on every pool in its namespace that
                  is not `explicitOnly`.
                items:
                  maxLength: 253
                  minLength: 1
                  type: string
                maxItems: 64
                minItems: 1
                nullable: true
                type: array
                x-kubernetes-list-type: set
              reuse:
                description: |-
                  Decides which stored successes the Sweep reuses, so that their tasks need not run again. With `SameSetup`, the
                  default, a success is reused only if its pool still has the `setup`, `env` and default image that the task ran with.
                  With `AnySetup`, every stored success is reused.
                enum:
                - SameSetup
                - AnySetup
                nullable: true
                type: string
              search:
                description: |-
                  Makes the Sweep look for the values that give the best score. Each trial takes one value from each range, chosen from
                  the scores so far. If the Sweep has `parameters` too, a trial runs at each of their points, and scores their mean.
                nullable: true
                properties:
                  goal:
                    description: >-
                      A score that is good enough. When a trial has reached it, the search cancels
                      its other trials and ends.
                    format: double
                    nullable: true
                    type: number
                  maximize:
                    description: >-
                      The result column whose highest value is sought. Give exactly one of `minimize`
                      and `maximize`.
                    maxLength: 200
                    minLength: 1
                    nullable: true
                    type: string
                  minimize:
                    description: >-
                      The result column whose lowest value is sought. Give exactly one of `minimize`
                      and `maximize`.
                    maxLength: 200
                    minLength: 1
                    nullable: true
                    type: string
                  ranges:
                    description: >-
                      The parameters to search, as in a `sample`. If you change a range, the search
                      keeps the trials that still fit.
                    items:
                      description: One parameter of a sample, with `from` and `to`, or with `values`.
                      properties:
                        from:
                          description: The lower end of the range that the parameter is drawn from.
                          x-kubernetes-preserve-unknown-fields: true
                        integer:
                          description: |-
                            If true, the parameter takes whole numbers, and both ends of the range can be drawn. By default it takes numbers
                            with 12 significant digits.
                          nullable: true
                          type: boolean
                        name:
                          description: >-
                            The name of the parameter. It consists of letters, digits and underscores, and
                            does not start with a digit.
                          maxLength: 63
                          minLength: 1
                          pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                          type: string
                        scale:
                          description: |-
                            How the numbers are spread between `from` and `to`. `Linear`, the default, spreads them evenly. `Log` spreads their
                            logarithms evenly, and needs both ends to be above 0.
                          enum:
                          - Linear
                          - Log
                          nullable: true
                          type: string
                        to:
                          description: The upper end of the range that the parameter is drawn from.
                          x-kubernetes-preserve-unknown-fields: true
                        values:
                          description: |-
                            Strings, numbers or booleans that the parameter is drawn from, in place of `from` and `to`. All of the values
                            are equally likely.
                          items:
                            x-kubernetes-preserve-unknown-fields: true
                          maxItems: 100000
                          minItems: 1
                          nullable: true
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - name
                      type: object
                    maxItems: 100
                    minItems: 1
                    type: array
                    x-kubernetes-list-type: atomic
                  seed:
                    description: >-
                      The seed of the search's random choices. The default is 0. Another seed starts
                      another search.
                    format: int64
                    maximum: 9007199254740991.0
                    minimum: 0.0
                    nullable: true
                    type: integer
                  stopEarly:
                    description: |-
                      Stops the trials that lag behind, by asynchronous successive halving. Each task must append lines such as
                      `step=3 loss=0.41` to the file `$SWEEP_PROGRESS`. A stopped task has the state `Pruned`, which is no failure.
                    nullable: true
                    properties:
                      factor:
                        description: Of so many trials that are compared at one step, one goes on. The default is 3.
                        format: int32
                        maximum: 100.0
                        minimum: 2.0
                        nullable: true
                        type: integer
                      maxStep:
                        description: |-
                          The last step of a task that is not stopped. Trials are compared at this step divided by `factor`, at that
                          divided by `factor` again, and so on.
                        format: int64
                        maximum: 1000000000000.0
                        minimum: 2.0
                        type: integer
                      minStep:
                        description: >-
                          No trial is stopped before this step. The default is a hundredth of `maxStep`,
                          and at least 1.
                        format: int64
                        minimum: 1.0
                        nullable: true
                        type: integer
                    required:
                    - maxStep
                    type: object
                  trials:
                    description: >-
                      How many trials to run. If you raise the number later, the search goes on from
                      the trials that it has.
                    format: int32
                    maximum: 100000.0
                    minimum: 1.0
                    type: integer
                required:
                - ranges
                - trials
                type: object
              stepDefaults:
                description: |-
                  Task fields that apply to every step that does not set them itself. A step's `env` is merged with these defaults
                  by name, its `files` by path, and its `resources` field by field.
                nullable: true
                properties:
                  command:
                    description: |-
                      The program to run and its arguments, one per list item. The program runs without a shell, in a fresh directory.
                      In each item, `$(name)` is replaced by the value of a parameter, and `$(env.NAME)` by an environment variable at
                      the site. Write `$$(name)` for the literal text `$(name)`. Give exactly one of `command` and `script`.
                    items:
                      x-kubernetes-int-or-string: true
                    maxItems: 1024
                    minItems: 1
                    nullable: true
                    type: array
                    x-kubernetes-list-type: atomic
                  env:
                    description: |-
                      Environment variables for the task. They override the pool's variables of the same name. Their values may use
                      `$(name)` for a parameter, and `$(env.NAME)` for a variable at the site.
                    items:
                      description: An environment variable of a task. Give `value` or `valueFrom`, but not both.
                      properties:
                        name:
                          description: >-
                            The name of the variable. It consists of letters, digits and underscores, and
                            does not start with a digit.
                          maxLength: 255
                          minLength: 1
                          pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                          type: string
                        value:
                          description: >-
                            The value of the variable, which may use `$(name)` and `$(env.NAME)`. The
                            default is the empty string.
                          maxLength: 65536
                          nullable: true
                          type: string
                        valueFrom:
                          description: |-
                            Takes the value of the variable from a Secret or a ConfigMap. Nothing is substituted in such a value. Give
                            exactly one of `secretKeyRef` and `configMapKeyRef`.
                          nullable: true
                          properties:
                            configMapKeyRef:
                              description: >-
                                Takes the value from a key of a ConfigMap. A change to the value counts as an
                                edit of the Sweep.
                              nullable: true
                              properties:
                                key:
                                  description: The key within the ConfigMap or Secret whose value is used.
                                  maxLength: 253
                                  pattern: ^[A-Za-z0-9_.-]+$
                                  type: string
                                name:
                                  description: The name of the ConfigMap or Secret, which must be in the Sweep's namespace.
                                  maxLength: 253
                                  pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                                  type: string
                                optional:
                                  description: |-
                                    If true, the Sweep runs without the value when the object or the key is missing. By default the Sweep waits
                                    until both exist. A table cannot be optional.
                                  nullable: true
                                  type: boolean
                              required:
                              - key
                              - name
                              type: object
                            secretKeyRef:
                              description: |-
                                Takes the value from a key of a Secret. The Secret must have the label `sweepgrid.dev/task-env=true`. A change
                                to the value does not make any task run again.
                              nullable: true
                              properties:
                                key:
                                  description: The key within the ConfigMap or Secret whose value is used.
                                  maxLength: 253
                                  pattern: ^[A-Za-z0-9_.-]+$
                                  type: string
                                name:
                                  description: The name of the ConfigMap or Secret, which must be in the Sweep's namespace.
                                  maxLength: 253
                                  pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                                  type: string
                                optional:
                                  description: |-
                                    If true, the Sweep runs without the value when the object or the key is missing. By default the Sweep waits
                                    until both exist. A table cannot be optional.
                                  nullable: true
                                  type: boolean
                              required:
                              - key
                              - name
                              type: object
                          type: object
                          x-kubernetes-validations:
                          - message: give exactly one of secretKeyRef and configMapKeyRef
                            rule: has(self.secretKeyRef) != has(self.configMapKeyRef)
                      required:
                      - name
                      type: object
                      x-kubernetes-validations:
                      - message: give value or valueFrom, not both
                        rule: "!(has(self.value) && has(self.valueFrom))"
                    maxItems: 256
                    nullable: true
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                  expectedDuration:
                    description: |-
                      Roughly how long one task takes, such as `90s`. sweepgrid plans with this hint until it has measured real run
                      times.
                    maxLength: 32
                    nullable: true
                    pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                    type: string
                  files:
                    description: |-
                      Files that are put in the task's directory before the task starts. Each has exactly one of `local`, `site`,
                      `content`, `configMapKeyRef` and `stored`.
                    items:
                      description: |-
                        A file or folder for the task's directory, with exactly one of `local`, `site`, `content`, `configMapKeyRef` and
                        `stored`.
                      properties:
                        configMapKeyRef:
                          description: >-
                            Takes the content of the file from a key of a ConfigMap. A change to that value
                            counts as an edit of the Sweep.
                          nullable: true
                          properties:
                            key:
                              description: The key within the ConfigMap or Secret whose value is used.
                              maxLength: 253
                              pattern: ^[A-Za-z0-9_.-]+$
                              type: string
                            name:
                              description: The name of the ConfigMap or Secret, which must be in the Sweep's namespace.
                              maxLength: 253
                              pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                              type: string
                            optional:
                              description: |-
                                If true, the Sweep runs without the value when the object or the key is missing. By default the Sweep waits
                                until both exist. A table cannot be optional.
                              nullable: true
                              type: boolean
                          required:
                          - key
                          - name
                          type: object
                        content:
                          description: The text of the file. Nothing is substituted in the text.
                          maxLength: 1048576
                          nullable: true
                          type: string
                        executable:
                          description: |-
                            If true, the file is made executable. The default is false, except that a `stored` file stays as it was
                            uploaded.
                          nullable: true
                          type: boolean
                        local:
                          description: |-
                            A file or folder on your machine, relative to the manifest, such as `.` or `data/$(sample).csv`. `sweepgrid run`
                            and `sweepgrid apply` send it, and kubectl cannot. A change to its contents makes the tasks run again.
                          maxLength: 980
                          minLength: 1
                          nullable: true
                          type: string
                        path:
                          description: |-
                            Where the file or folder is put, relative to the task's directory, such as `conf/run.ini`. Without it, a `local`
                            or `stored` folder's contents go into the task's directory, and a file or `site` data goes there under its own
                            name. `content` and `configMapKeyRef` need a path.
                          maxLength: 1024
                          minLength: 1
                          nullable: true
                          type: string
                        site:
                          description: |-
                            A file or folder that is already at the site, such as `/data/$(sample).bam` or `~/genome`. The task gets a
                            symbolic link to it, and goes only to a pool that has it. A success is not reused once the size or the
                            modification time of the data has changed.
                          maxLength: 1024
                          minLength: 1
                          nullable: true
                          type: string
                        stored:
                          description: |-
                            Takes the file or folder from what `sweepgrid upload` has stored. Give the name of the upload, or a path within
                            an uploaded folder, such as `reads/$(sample).fastq`. A task may change its own copy, though a large file can be
                            read-only. Uploading again under the same name counts as an edit of the Sweep.
                          maxLength: 1024
                          minLength: 1
                          nullable: true
                          type: string
                      type: object
                      x-kubernetes-validations:
                      - message: give exactly one of local, site, content, configMapKeyRef and stored
                        rule: "[has(self.local), has(self.site), has(self.content), has(self.configMapKeyRef), has(self.stored)].exists_one(given, given)"
                      - message: >-
                          local names files on your machine, which kubectl does not send; use `sweepgrid
                          apply -f FILE`
                        rule: "!has(self.local)"
                    maxItems: 256
                    nullable: true
                    type: array
                    x-kubernetes-list-type: atomic
                  image:
                    description: |-
                      The container image that the task runs in, such as `python:3.13`. Only `kubernetes` pools and pools with
                      `apptainer` can run a task that has an image. Pools with `apptainer` also accept the absolute path of an image
                      at the site.
                    maxLength: 512
                    nullable: true
                    pattern: ^[A-Za-z0-9/][A-Za-z0-9_./:@+=-]*$
                    type: string
                  maxResumes:
                    description: |-
                      How many times a task may resume from its checkpoint after its job has ended while it ran, for example at the
                      job's walltime. An attempt counts as a resume only if the task changed what is in `$SWEEP_CHECKPOINT_DIR`.
                      Resumes do not count against `retries`. The default is 100.
                    format: int32
                    maximum: 10000.0
                    minimum: 0.0
                    nullable: true
                    type: integer
                  optionalOutputs:
                    description: |-
                      Glob patterns of further files to keep, like `outputs`, except that a pattern may match nothing. With this
                      field, only the files that match it or `outputs` are kept.
                    items:
                      maxLength: 1024
                      minLength: 1
                      type: string
                    maxItems: 256
                    nullable: true
                    type: array
                    x-kubernetes-list-type: atomic
                  outputs:
                    description: |-
                      Glob patterns of the files to keep, relative to the task's directory. A pattern may use `*`, `?`, `[a-z]` and
                      `**`, and a directory that matches is kept whole. The attempt fails if any pattern matches nothing.
                      `sweepgrid download` fetches the kept files, and later steps get them as inputs. By default the files that the
                      task created or changed are kept, but only for `sweepgrid download`. An empty list keeps no files.
                    items:
                      maxLength: 1024
                      minLength: 1
                      type: string
                    maxItems: 256
                    nullable: true
                    type: array
                    x-kubernetes-list-type: atomic
                  prepare:
                    description: |-
                      A script that builds the task's environment, such as a Python virtual environment. It runs once for each site
                      and version of the files, after the pool's `setup`, in a directory that is kept. It finds the files that all
                      tasks share in `$SWEEP_FILES`. Tasks get the directory as `$SWEEP_PREPARED`, and its `bin` first on their `PATH`.
                    maxLength: 262144
                    minLength: 1
                    nullable: true
                    type: string
                  resources:
                    description: The CPUs, memory and GPUs that one task needs. By default a task needs one CPU.
                    nullable: true
                    properties:
                      cpu:
                        description: >-
                          The number of CPUs that one task needs, all on one node. A fraction is rounded
                          up. The default is 1.
                        maximum: 2147483647.0
                        minimum: 0.0
                        nullable: true
                        pattern: ^([0-9]{1,18}(\.[0-9]{1,9})?(m|k|[MGT]|[KMGT]i)?|.{0,80}\$\(.{1,80})$
                        x-kubernetes-int-or-string: true
                      gpu:
                        description: |-
                          The number of GPUs that one task needs, or a fraction such as `0.25` for tasks that share one. The task finds its
                          GPUs in `CUDA_VISIBLE_DEVICES`. Only pools that set `limits.gpu` or `limits.gpuPerJob` can run such a task.
                        x-kubernetes-preserve-unknown-fields: true
                      memory:
                        description: The memory that one task needs, such as `4Gi`.
                        maximum: 2147483647.0
                        minimum: 0.0
                        nullable: true
                        pattern: ^([0-9]{1,18}(\.[0-9]{1,9})?(m|k|[MGT]|[KMGT]i)?|.{0,80}\$\(.{1,80})$
                        x-kubernetes-int-or-string: true
                      nodes:
                        description: >-
                          The number of nodes over which the ranks of one task are spread evenly. The
                          default is 1.
                        maximum: 2147483647.0
                        minimum: 0.0
                        nullable: true
                        pattern: ^([0-9]{1,18}(\.[0-9]{1,9})?(m|k|[MGT]|[KMGT]i)?|.{0,80}\$\(.{1,80})$
                        x-kubernetes-int-or-string: true
                      ranks:
                        description: |-
                          The number of processes that one task starts, as an MPI program does. `cpu`, `memory` and `gpu` are then what one
                          rank needs. The command runs once, and starts the ranks with `$SWEEP_LAUNCHER`. The default is one on each node.
                        maximum: 2147483647.0
                        minimum: 0.0
                        nullable: true
                        pattern: ^([0-9]{1,18}(\.[0-9]{1,9})?(m|k|[MGT]|[KMGT]i)?|.{0,80}\$\(.{1,80})$
                        x-kubernetes-int-or-string: true
                    type: object
                  results:
                    description: |-
                      Columns of the results table that are read from what a task prints on stdout. Adding or changing one makes no
                      task run again.
                    items:
                      description: A column of the results table that is read from stdout.
                      properties:
                        name:
                          description: The name of the column.
                          maxLength: 63
                          minLength: 1
                          type: string
                        pattern:
                          description: |-
                            A regular expression with a group in parentheses, such as `loss: (\S+)`. It is tried on each line of stdout, and
                            the column gets the first group of the last match. The cell is empty if no line matches.
                          maxLength: 1024
                          minLength: 1
                          type: string
                      required:
                      - name
                      - pattern
                      type: object
                    maxItems: 64
                    nullable: true
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                  retries:
                    description: |-
                      Further attempts that a task gets after it has failed. A retry runs on another pool if there is one. The first
                      ten attempts of a task that are lost together with their job do not count against this number. The default is 1.
                    format: int32
                    maximum: 100.0
                    minimum: 0.0
                    nullable: true
                    type: integer
                  revision:
                    description: |-
                      Any text, such as a version number. Changing the text makes every task run again. Use it when something that
                      sweepgrid cannot see has changed, such as code that is installed at the site.
                    maxLength: 1024
                    nullable: true
                    type: string
                  runTimeout:
                    description: |-
                      How long one attempt of a task may run, such as `1h30m`. When the time is up, the task gets SIGTERM, and 10
                      seconds later SIGKILL.
                    maxLength: 32
                    nullable: true
                    pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                    type: string
                  script:
                    description: |-
                      The text of a script to run. The interpreter on its `#!` line runs it, or `sh -e` if it has no such line.
                      Nothing is substituted in the text: the script reads the parameters from environment variables. Give exactly one
                      of `command` and `script`.
                    maxLength: 262144
                    minLength: 1
                    nullable: true
                    type: string
                  workingDir:
                    description: |-
                      The directory in which the program starts. The default is the task's own directory, `$SWEEP_DIR`. The paths in
                      `files` and `outputs` are always relative to `$SWEEP_DIR`, whatever this field says.
                    maxLength: 1024
                    minLength: 1
                    nullable: true
                    type: string
                type: object
              steps:
                description: |-
                  The steps of a workflow, in which later steps use the files and results of earlier steps. Each step has all the
                  fields of `task`. Give exactly one of `task` and `steps`.
                items:
                  description: "One step of a workflow: a task, and how it follows other steps."
                  properties:
                    after:
                      description: |-
                        The names of the earlier steps whose outputs this step needs. A task finds the output files of an earlier step
                        in `inputs/STEP/`, or in `inputs/STEP/TASK/` if it gathers several tasks of that step. It finds their rows of
                        results in `inputs/STEP.csv`.
                      items:
                        maxLength: 40
                        type: string
                      maxItems: 64
                      nullable: true
                      type: array
                      x-kubernetes-list-type: set
                    command:
                      description: |-
                        The program to run and its arguments, one per list item. The program runs without a shell, in a fresh directory.
                        In each item, `$(name)` is replaced by the value of a parameter, and `$(env.NAME)` by an environment variable at
                        the site. Write `$$(name)` for the literal text `$(name)`. Give exactly one of `command` and `script`.
                      items:
                        x-kubernetes-int-or-string: true
                      maxItems: 1024
                      minItems: 1
                      nullable: true
                      type: array
                      x-kubernetes-list-type: atomic
                    env:
                      description: |-
                        Environment variables for the task. They override the pool's variables of the same name. Their values may use
                        `$(name)` for a parameter, and `$(env.NAME)` for a variable at the site.
                      items:
                        description: An environment variable of a task. Give `value` or `valueFrom`, but not both.
                        properties:
                          name:
                            description: >-
                              The name of the variable. It consists of letters, digits and underscores, and
                              does not start with a digit.
                            maxLength: 255
                            minLength: 1
                            pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                            type: string
                          value:
                            description: >-
                              The value of the variable, which may use `$(name)` and `$(env.NAME)`. The
                              default is the empty string.
                            maxLength: 65536
                            nullable: true
                            type: string
                          valueFrom:
                            description: |-
                              Takes the value of the variable from a Secret or a ConfigMap. Nothing is substituted in such a value. Give
                              exactly one of `secretKeyRef` and `configMapKeyRef`.
                            nullable: true
                            properties:
                              configMapKeyRef:
                                description: >-
                                  Takes the value from a key of a ConfigMap. A change to the value counts as an
                                  edit of the Sweep.
                                nullable: true
                                properties:
                                  key:
                                    description: The key within the ConfigMap or Secret whose value is used.
                                    maxLength: 253
                                    pattern: ^[A-Za-z0-9_.-]+$
                                    type: string
                                  name:
                                    description: The name of the ConfigMap or Secret, which must be in the Sweep's namespace.
                                    maxLength: 253
                                    pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                                    type: string
                                  optional:
                                    description: |-
                                      If true, the Sweep runs without the value when the object or the key is missing. By default the Sweep waits
                                      until both exist. A table cannot be optional.
                                    nullable: true
                                    type: boolean
                                required:
                                - key
                                - name
                                type: object
                              secretKeyRef:
                                description: |-
                                  Takes the value from a key of a Secret. The Secret must have the label `sweepgrid.dev/task-env=true`. A change
                                  to the value does not make any task run again.
                                nullable: true
                                properties:
                                  key:
                                    description: The key within the ConfigMap or Secret whose value is used.
                                    maxLength: 253
                                    pattern: ^[A-Za-z0-9_.-]+$
                                    type: string
                                  name:
                                    description: The name of the ConfigMap or Secret, which must be in the Sweep's namespace.
                                    maxLength: 253
                                    pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                                    type: string
                                  optional:
                                    description: |-
                                      If true, the Sweep runs without the value when the object or the key is missing. By default the Sweep waits
                                      until both exist. A table cannot be optional.
                                    nullable: true
                                    type: boolean
                                required:
                                - key
                                - name
                                type: object
                            type: object
                            x-kubernetes-validations:
                            - message: give exactly one of secretKeyRef and configMapKeyRef
                              rule: has(self.secretKeyRef) != has(self.configMapKeyRef)
                        required:
                        - name
                        type: object
                        x-kubernetes-validations:
                        - message: give value or valueFrom, not both
                          rule: "!(has(self.value) && has(self.valueFrom))"
                      maxItems: 256
                      nullable: true
                      type: array
                      x-kubernetes-list-map-keys:
                      - name
                      x-kubernetes-list-type: map
                    expectedDuration:
                      description: |-
                        Roughly how long one task takes, such as `90s`. sweepgrid plans with this hint until it has measured real run
                        times.
                      maxLength: 32
                      nullable: true
                      pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                      type: string
                    files:
                      description: |-
                        Files that are put in the task's directory before the task starts. Each has exactly one of `local`, `site`,
                        `content`, `configMapKeyRef` and `stored`.
                      items:
                        description: |-
                          A file or folder for the task's directory, with exactly one of `local`, `site`, `content`, `configMapKeyRef` and
                          `stored`.
                        properties:
                          configMapKeyRef:
                            description: >-
                              Takes the content of the file from a key of a ConfigMap. A change to that value
                              counts as an edit of the Sweep.
                            nullable: true
                            properties:
                              key:
                                description: The key within the ConfigMap or Secret whose value is used.
                                maxLength: 253
                                pattern: ^[A-Za-z0-9_.-]+$
                                type: string
                              name:
                                description: The name of the ConfigMap or Secret, which must be in the Sweep's namespace.
                                maxLength: 253
                                pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                                type: string
                              optional:
                                description: |-
                                  If true, the Sweep runs without the value when the object or the key is missing. By default the Sweep waits
                                  until both exist. A table cannot be optional.
                                nullable: true
                                type: boolean
                            required:
                            - key
                            - name
                            type: object
                          content:
                            description: The text of the file. Nothing is substituted in the text.
                            maxLength: 1048576
                            nullable: true
                            type: string
                          executable:
                            description: |-
                              If true, the file is made executable. The default is false, except that a `stored` file stays as it was
                              uploaded.
                            nullable: true
                            type: boolean
                          local:
                            description: |-
                              A file or folder on your machine, relative to the manifest, such as `.` or `data/$(sample).csv`. `sweepgrid run`
                              and `sweepgrid apply` send it, and kubectl cannot. A change to its contents makes the tasks run again.
                            maxLength: 980
                            minLength: 1
                            nullable: true
                            type: string
                          path:
                            description: |-
                              Where the file or folder is put, relative to the task's directory, such as `conf/run.ini`. Without it, a `local`
                              or `stored` folder's contents go into the task's directory, and a file or `site` data goes there under its own
                              name. `content` and `configMapKeyRef` need a path.
                            maxLength: 1024
                            minLength: 1
                            nullable: true
                            type: string
                          site:
                            description: |-
                              A file or folder that is already at the site, such as `/data/$(sample).bam` or `~/genome`. The task gets a
                              symbolic link to it, and goes only to a pool that has it. A success is not reused once the size or the
                              modification time of the data has changed.
                            maxLength: 1024
                            minLength: 1
                            nullable: true
                            type: string
                          stored:
                            description: |-
                              Takes the file or folder from what `sweepgrid upload` has stored. Give the name of the upload, or a path within
                              an uploaded folder, such as `reads/$(sample).fastq`. A task may change its own copy, though a large file can be
                              read-only. Uploading again under the same name counts as an edit of the Sweep.
                            maxLength: 1024
                            minLength: 1
                            nullable: true
                            type: string
                        type: object
                        x-kubernetes-validations:
                        - message: give exactly one of local, site, content, configMapKeyRef and stored
                          rule: "[has(self.local), has(self.site), has(self.content), has(self.configMapKeyRef), has(self.stored)].exists_one(given, given)"
                        - message: >-
                            local names files on your machine, which kubectl does not send; use `sweepgrid
                            apply -f FILE`
                          rule: "!has(self.local)"
                      maxItems: 256
                      nullable: true
                      type: array
                      x-kubernetes-list-type: atomic
                    image:
                      description: |-
                        The container image that the task runs in, such as `python:3.13`. Only `kubernetes` pools and pools with
                        `apptainer` can run a task that has an image. Pools with `apptainer` also accept the absolute path of an image
                        at the site.
                      maxLength: 512
                      nullable: true
                      pattern: ^[A-Za-z0-9/][A-Za-z0-9_./:@+=-]*$
                      type: string
                    maxParallel:
                      description: The largest number of this step's tasks that may run at once.
                      format: int32
                      maximum: 10000000.0
                      minimum: 1.0
                      nullable: true
                      type: integer
                    maxResumes:
                      description: |-
                        How many times a task may resume from its checkpoint after its job has ended while it ran, for example at the
                        job's walltime. An attempt counts as a resume only if the task changed what is in `$SWEEP_CHECKPOINT_DIR`.
                        Resumes do not count against `retries`. The default is 100.
                      format: int32
                      maximum: 10000.0
                      minimum: 0.0
                      nullable: true
                      type: integer
                    name:
                      description: The name of the step, in lower-case letters, digits and dashes.
                      maxLength: 40
                      pattern: ^[a-z0-9]([a-z0-9-]*[a-z0-9])?$
                      type: string
                    optionalOutputs:
                      description: |-
                        Glob patterns of further files to keep, like `outputs`, except that a pattern may match nothing. With this
                        field, only the files that match it or `outputs` are kept.
                      items:
                        maxLength: 1024
                        minLength: 1
                        type: string
                      maxItems: 256
                      nullable: true
                      type: array
                      x-kubernetes-list-type: atomic
                    outputs:
                      description: |-
                        Glob patterns of the files to keep, relative to the task's directory. A pattern may use `*`, `?`, `[a-z]` and
                        `**`, and a directory that matches is kept whole. The attempt fails if any pattern matches nothing.
                        `sweepgrid download` fetches the kept files, and later steps get them as inputs. By default the files that the
                        task created or changed are kept, but only for `sweepgrid download`. An empty list keeps no files.
                      items:
                        maxLength: 1024
                        minLength: 1
                        type: string
                      maxItems: 256
                      nullable: true
                      type: array
                      x-kubernetes-list-type: atomic
                    over:
                      description: |-
                        The names of the parameters that this step runs over. The step has one task for each combination of their
                        values, so with `[]` it runs once. If an earlier step runs over further parameters, each task of this step
                        gathers several tasks of that step. By default a step runs over the parameters of its `after` steps and of the
                        tables that those steps write. A step with no `after` runs by default over all the parameters that are available
                        to it.
                      items:
                        maxLength: 255
                        type: string
                      maxItems: 1000
                      nullable: true
                      type: array
                      x-kubernetes-list-type: set
                    pools:
                      description: |-
                        The names of the BackendPools that this step may run on. For this step, the list replaces the Sweep's
                        `spec.pools`.
                      items:
                        maxLength: 253
                        minLength: 1
                        type: string
                      maxItems: 64
                      minItems: 1
                      nullable: true
                      type: array
                      x-kubernetes-list-type: set
                    prepare:
                      description: |-
                        A script that builds the task's environment, such as a Python virtual environment. It runs once for each site
                        and version of the files, after the pool's `setup`, in a directory that is kept. It finds the files that all
                        tasks share in `$SWEEP_FILES`. Tasks get the directory as `$SWEEP_PREPARED`, and its `bin` first on their `PATH`.
                      maxLength: 262144
                      minLength: 1
                      nullable: true
                      type: string
                    resources:
                      description: The CPUs, memory and GPUs that one task needs. By default a task needs one CPU.
                      nullable: true
                      properties:
                        cpu:
                          description: >-
                            The number of CPUs that one task needs, all on one node. A fraction is rounded
                            up. The default is 1.
                          maximum: 2147483647.0
                          minimum: 0.0
                          nullable: true
                          pattern: ^([0-9]{1,18}(\.[0-9]{1,9})?(m|k|[MGT]|[KMGT]i)?|.{0,80}\$\(.{1,80})$
                          x-kubernetes-int-or-string: true
                        gpu:
                          description: |-
                            The number of GPUs that one task needs, or a fraction such as `0.25` for tasks that share one. The task finds its
                            GPUs in `CUDA_VISIBLE_DEVICES`. Only pools that set `limits.gpu` or `limits.gpuPerJob` can run such a task.
                          x-kubernetes-preserve-unknown-fields: true
                        memory:
                          description: The memory that one task needs, such as `4Gi`.
                          maximum: 2147483647.0
                          minimum: 0.0
                          nullable: true
                          pattern: ^([0-9]{1,18}(\.[0-9]{1,9})?(m|k|[MGT]|[KMGT]i)?|.{0,80}\$\(.{1,80})$
                          x-kubernetes-int-or-string: true
                        nodes:
                          description: >-
                            The number of nodes over which the ranks of one task are spread evenly. The
                            default is 1.
                          maximum: 2147483647.0
                          minimum: 0.0
                          nullable: true
                          pattern: ^([0-9]{1,18}(\.[0-9]{1,9})?(m|k|[MGT]|[KMGT]i)?|.{0,80}\$\(.{1,80})$
                          x-kubernetes-int-or-string: true
                        ranks:
                          description: |-
                            The number of processes that one task starts, as an MPI program does. `cpu`, `memory` and `gpu` are then what one
                            rank needs. The command runs once, and starts the ranks with `$SWEEP_LAUNCHER`. The default is one on each node.
                          maximum: 2147483647.0
                          minimum: 0.0
                          nullable: true
                          pattern: ^([0-9]{1,18}(\.[0-9]{1,9})?(m|k|[MGT]|[KMGT]i)?|.{0,80}\$\(.{1,80})$
                          x-kubernetes-int-or-string: true
                      type: object
                    results:
                      description: |-
                        Columns of the results table that are read from what a task prints on stdout. Adding or changing one makes no
                        task run again.
                      items:
                        description: A column of the results table that is read from stdout.
                        properties:
                          name:
                            description: The name of the column.
                            maxLength: 63
                            minLength: 1
                            type: string
                          pattern:
                            description: |-
                              A regular expression with a group in parentheses, such as `loss: (\S+)`. It is tried on each line of stdout, and
                              the column gets the first group of the last match. The cell is empty if no line matches.
                            maxLength: 1024
                            minLength: 1
                            type: string
                        required:
                        - name
                        - pattern
                        type: object
                      maxItems: 64
                      nullable: true
                      type: array
                      x-kubernetes-list-map-keys:
                      - name
                      x-kubernetes-list-type: map
                    retries:
                      description: |-
                        Further attempts that a task gets after it has failed. A retry runs on another pool if there is one. The first
                        ten attempts of a task that are lost together with their job do not count against this number. The default is 1.
                      format: int32
                      maximum: 100.0
                      minimum: 0.0
                      nullable: true
                      type: integer
                    revision:
                      description: |-
                        Any text, such as a version number. Changing the text makes every task run again. Use it when something that
                        sweepgrid cannot see has changed, such as code that is installed at the site.
                      maxLength: 1024
                      nullable: true
                      type: string
                    runTimeout:
                      description: |-
                        How long one attempt of a task may run, such as `1h30m`. When the time is up, the task gets SIGTERM, and 10
                        seconds later SIGKILL.
                      maxLength: 32
                      nullable: true
                      pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                      type: string
                    script:
                      description: |-
                        The text of a script to run. The interpreter on its `#!` line runs it, or `sh -e` if it has no such line.
                        Nothing is substituted in the text: the script reads the parameters from environment variables. Give exactly one
                        of `command` and `script`.
                      maxLength: 262144
                      minLength: 1
                      nullable: true
                      type: string
                    tolerateFailures:
                      description: |-
                        If true, a task of this step runs even when some of its input tasks have failed, and gets the inputs that
                        succeeded. The default is false, and a task is then skipped if one of its inputs has failed.
                      nullable: true
                      type: boolean
                    workingDir:
                      description: |-
                        The directory in which the program starts. The default is the task's own directory, `$SWEEP_DIR`. The paths in
                        `files` and `outputs` are always relative to `$SWEEP_DIR`, whatever this field says.
                      maxLength: 1024
                      minLength: 1
                      nullable: true
                      type: string
                  required:
                  - name
                  type: object
                maxItems: 32
                minItems: 1
                nullable: true
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              suspend:
                description: >-
                  If true, the Sweep is paused. Its running tasks finish, its queued jobs are
                  withdrawn, and no new task starts.
                nullable: true
                type: boolean
              task:
                description: |-
                  The command or script that runs once at each point. A Sweep with `task` has a single step, named `main`. Give
                  exactly one of `task` and `steps`.
                nullable: true
                properties:
                  command:
                    description: |-
                      The program to run and its arguments, one per list item. The program runs without a shell, in a fresh directory.
                      In each item, `$(name)` is replaced by the value of a parameter, and `$(env.NAME)` by an environment variable at
                      the site. Write `$$(name)` for the literal text `$(name)`. Give exactly one of `command` and `script`.
                    items:
                      x-kubernetes-int-or-string: true
                    maxItems: 1024
                    minItems: 1
                    nullable: true
                    type: array
                    x-kubernetes-list-type: atomic
                  env:
                    description: |-
                      Environment variables for the task. They override the pool's variables of the same name. Their values may use
                      `$(name)` for a parameter, and `$(env.NAME)` for a variable at the site.
                    items:
                      description: An environment variable of a task. Give `value` or `valueFrom`, but not both.
                      properties:
                        name:
                          description: >-
                            The name of the variable. It consists of letters, digits and underscores, and
                            does not start with a digit.
                          maxLength: 255
                          minLength: 1
                          pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                          type: string
                        value:
                          description: >-
                            The value of the variable, which may use `$(name)` and `$(env.NAME)`. The
                            default is the empty string.
                          maxLength: 65536
                          nullable: true
                          type: string
                        valueFrom:
                          description: |-
                            Takes the value of the variable from a Secret or a ConfigMap. Nothing is substituted in such a value. Give
                            exactly one of `secretKeyRef` and `configMapKeyRef`.
                          nullable: true
                          properties:
                            configMapKeyRef:
                              description: >-
                                Takes the value from a key of a ConfigMap. A change to the value counts as an
                                edit of the Sweep.
                              nullable: true
                              properties:
                                key:
                                  description: The key within the ConfigMap or Secret whose value is used.
                                  maxLength: 253
                                  pattern: ^[A-Za-z0-9_.-]+$
                                  type: string
                                name:
                                  description: The name of the ConfigMap or Secret, which must be in the Sweep's namespace.
                                  maxLength: 253
                                  pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                                  type: string
                                optional:
                                  description: |-
                                    If true, the Sweep runs without the value when the object or the key is missing. By default the Sweep waits
                                    until both exist. A table cannot be optional.
                                  nullable: true
                                  type: boolean
                              required:
                              - key
                              - name
                              type: object
                            secretKeyRef:
                              description: |-
                                Takes the value from a key of a Secret. The Secret must have the label `sweepgrid.dev/task-env=true`. A change
                                to the value does not make any task run again.
                              nullable: true
                              properties:
                                key:
                                  description: The key within the ConfigMap or Secret whose value is used.
                                  maxLength: 253
                                  pattern: ^[A-Za-z0-9_.-]+$
                                  type: string
                                name:
                                  description: The name of the ConfigMap or Secret, which must be in the Sweep's namespace.
                                  maxLength: 253
                                  pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                                  type: string
                                optional:
                                  description: |-
                                    If true, the Sweep runs without the value when the object or the key is missing. By default the Sweep waits
                                    until both exist. A table cannot be optional.
                                  nullable: true
                                  type: boolean
                              required:
                              - key
                              - name
                              type: object
                          type: object
                          x-kubernetes-validations:
                          - message: give exactly one of secretKeyRef and configMapKeyRef
                            rule: has(self.secretKeyRef) != has(self.configMapKeyRef)
                      required:
                      - name
                      type: object
                      x-kubernetes-validations:
                      - message: give value or valueFrom, not both
                        rule: "!(has(self.value) && has(self.valueFrom))"
                    maxItems: 256
                    nullable: true
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                  expectedDuration:
                    description: |-
                      Roughly how long one task takes, such as `90s`. sweepgrid plans with this hint until it has measured real run
                      times.
                    maxLength: 32
                    nullable: true
                    pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                    type: string
                  files:
                    description: |-
                      Files that are put in the task's directory before the task starts. Each has exactly one of `local`, `site`,
                      `content`, `configMapKeyRef` and `stored`.
                    items:
                      description: |-
                        A file or folder for the task's directory, with exactly one of `local`, `site`, `content`, `configMapKeyRef` and
                        `stored`.
                      properties:
                        configMapKeyRef:
                          description: >-
                            Takes the content of the file from a key of a ConfigMap. A change to that value
                            counts as an edit of the Sweep.
                          nullable: true
                          properties:
                            key:
                              description: The key within the ConfigMap or Secret whose value is used.
                              maxLength: 253
                              pattern: ^[A-Za-z0-9_.-]+$
                              type: string
                            name:
                              description: The name of the ConfigMap or Secret, which must be in the Sweep's namespace.
                              maxLength: 253
                              pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                              type: string
                            optional:
                              description: |-
                                If true, the Sweep runs without the value when the object or the key is missing. By default the Sweep waits
                                until both exist. A table cannot be optional.
                              nullable: true
                              type: boolean
                          required:
                          - key
                          - name
                          type: object
                        content:
                          description: The text of the file. Nothing is substituted in the text.
                          maxLength: 1048576
                          nullable: true
                          type: string
                        executable:
                          description: |-
                            If true, the file is made executable. The default is false, except that a `stored` file stays as it was
                            uploaded.
                          nullable: true
                          type: boolean
                        local:
                          description: |-
                            A file or folder on your machine, relative to the manifest, such as `.` or `data/$(sample).csv`. `sweepgrid run`
                            and `sweepgrid apply` send it, and kubectl cannot. A change to its contents makes the tasks run again.
                          maxLength: 980
                          minLength: 1
                          nullable: true
                          type: string
                        path:
                          description: |-
                            Where the file or folder is put, relative to the task's directory, such as `conf/run.ini`. Without it, a `local`
                            or `stored` folder's contents go into the task's directory, and a file or `site` data goes there under its own
                            name. `content` and `configMapKeyRef` need a path.
                          maxLength: 1024
                          minLength: 1
                          nullable: true
                          type: string
                        site:
                          description: |-
                            A file or folder that is already at the site, such as `/data/$(sample).bam` or `~/genome`. The task gets a
                            symbolic link to it, and goes only to a pool that has it. A success is not reused once the size or the
                            modification time of the data has changed.
                          maxLength: 1024
                          minLength: 1
                          nullable: true
                          type: string
                        stored:
                          description: |-
                            Takes the file or folder from what `sweepgrid upload` has stored. Give the name of the upload, or a path within
                            an uploaded folder, such as `reads/$(sample).fastq`. A task may change its own copy, though a large file can be
                            read-only. Uploading again under the same name counts as an edit of the Sweep.
                          maxLength: 1024
                          minLength: 1
                          nullable: true
                          type: string
                      type: object
                      x-kubernetes-validations:
                      - message: give exactly one of local, site, content, configMapKeyRef and stored
                        rule: "[has(self.local), has(self.site), has(self.content), has(self.configMapKeyRef), has(self.stored)].exists_one(given, given)"
                      - message: >-
                          local names files on your machine, which kubectl does not send; use `sweepgrid
                          apply -f FILE`
                        rule: "!has(self.local)"
                    maxItems: 256
                    nullable: true
                    type: array
                    x-kubernetes-list-type: atomic
                  image:
                    description: |-
                      The container image that the task runs in, such as `python:3.13`. Only `kubernetes` pools and pools with
                      `apptainer` can run a task that has an image. Pools with `apptainer` also accept the absolute path of an image
                      at the site.
                    maxLength: 512
                    nullable: true
                    pattern: ^[A-Za-z0-9/][A-Za-z0-9_./:@+=-]*$
                    type: string
                  maxResumes:
                    description: |-
                      How many times a task may resume from its checkpoint after its job has ended while it ran, for example at the
                      job's walltime. An attempt counts as a resume only if the task changed what is in `$SWEEP_CHECKPOINT_DIR`.
                      Resumes do not count against `retries`. The default is 100.
                    format: int32
                    maximum: 10000.0
                    minimum: 0.0
                    nullable: true
                    type: integer
                  optionalOutputs:
                    description: |-
                      Glob patterns of further files to keep, like `outputs`, except that a pattern may match nothing. With this
                      field, only the files that match it or `outputs` are kept.
                    items:
                      maxLength: 1024
                      minLength: 1
                      type: string
                    maxItems: 256
                    nullable: true
                    type: array
                    x-kubernetes-list-type: atomic
                  outputs:
                    description: |-
                      Glob patterns of the files to keep, relative to the task's directory. A pattern may use `*`, `?`, `[a-z]` and
                      `**`, and a directory that matches is kept whole. The attempt fails if any pattern matches nothing.
                      `sweepgrid download` fetches the kept files, and later steps get them as inputs. By default the files that the
                      task created or changed are kept, but only for `sweepgrid download`. An empty list keeps no files.
                    items:
                      maxLength: 1024
                      minLength: 1
                      type: string
                    maxItems: 256
                    nullable: true
                    type: array
                    x-kubernetes-list-type: atomic
                  prepare:
                    description: |-
                      A script that builds the task's environment, such as a Python virtual environment. It runs once for each site
                      and version of the files, after the pool's `setup`, in a directory that is kept. It finds the files that all
                      tasks share in `$SWEEP_FILES`. Tasks get the directory as `$SWEEP_PREPARED`, and its `bin` first on their `PATH`.
                    maxLength: 262144
                    minLength: 1
                    nullable: true
                    type: string
                  resources:
                    description: The CPUs, memory and GPUs that one task needs. By default a task needs one CPU.
                    nullable: true
                    properties:
                      cpu:
                        description: >-
                          The number of CPUs that one task needs, all on one node. A fraction is rounded
                          up. The default is 1.
                        maximum: 2147483647.0
                        minimum: 0.0
                        nullable: true
                        pattern: ^([0-9]{1,18}(\.[0-9]{1,9})?(m|k|[MGT]|[KMGT]i)?|.{0,80}\$\(.{1,80})$
                        x-kubernetes-int-or-string: true
                      gpu:
                        description: |-
                          The number of GPUs that one task needs, or a fraction such as `0.25` for tasks that share one. The task finds its
                          GPUs in `CUDA_VISIBLE_DEVICES`. Only pools that set `limits.gpu` or `limits.gpuPerJob` can run such a task.
                        x-kubernetes-preserve-unknown-fields: true
                      memory:
                        description: The memory that one task needs, such as `4Gi`.
                        maximum: 2147483647.0
                        minimum: 0.0
                        nullable: true
                        pattern: ^([0-9]{1,18}(\.[0-9]{1,9})?(m|k|[MGT]|[KMGT]i)?|.{0,80}\$\(.{1,80})$
                        x-kubernetes-int-or-string: true
                      nodes:
                        description: >-
                          The number of nodes over which the ranks of one task are spread evenly. The
                          default is 1.
                        maximum: 2147483647.0
                        minimum: 0.0
                        nullable: true
                        pattern: ^([0-9]{1,18}(\.[0-9]{1,9})?(m|k|[MGT]|[KMGT]i)?|.{0,80}\$\(.{1,80})$
                        x-kubernetes-int-or-string: true
                      ranks:
                        description: |-
                          The number of processes that one task starts, as an MPI program does. `cpu`, `memory` and `gpu` are then what one
                          rank needs. The command runs once, and starts the ranks with `$SWEEP_LAUNCHER`. The default is one on each node.
                        maximum: 2147483647.0
                        minimum: 0.0
                        nullable: true
                        pattern: ^([0-9]{1,18}(\.[0-9]{1,9})?(m|k|[MGT]|[KMGT]i)?|.{0,80}\$\(.{1,80})$
                        x-kubernetes-int-or-string: true
                    type: object
                  results:
                    description: |-
                      Columns of the results table that are read from what a task prints on stdout. Adding or changing one makes no
                      task run again.
                    items:
                      description: A column of the results table that is read from stdout.
                      properties:
                        name:
                          description: The name of the column.
                          maxLength: 63
                          minLength: 1
                          type: string
                        pattern:
                          description: |-
                            A regular expression with a group in parentheses, such as `loss: (\S+)`. It is tried on each line of stdout, and
                            the column gets the first group of the last match. The cell is empty if no line matches.
                          maxLength: 1024
                          minLength: 1
                          type: string
                      required:
                      - name
                      - pattern
                      type: object
                    maxItems: 64
                    nullable: true
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                  retries:
                    description: |-
                      Further attempts that a task gets after it has failed. A retry runs on another pool if there is one. The first
                      ten attempts of a task that are lost together with their job do not count against this number. The default is 1.
                    format: int32
                    maximum: 100.0
                    minimum: 0.0
                    nullable: true
                    type: integer
                  revision:
                    description: |-
                      Any text, such as a version number. Changing the text makes every task run again. Use it when something that
                      sweepgrid cannot see has changed, such as code that is installed at the site.
                    maxLength: 1024
                    nullable: true
                    type: string
                  runTimeout:
                    description: |-
                      How long one attempt of a task may run, such as `1h30m`. When the time is up, the task gets SIGTERM, and 10
                      seconds later SIGKILL.
                    maxLength: 32
                    nullable: true
                    pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                    type: string
                  script:
                    description: |-
                      The text of a script to run. The interpreter on its `#!` line runs it, or `sh -e` if it has no such line.
                      Nothing is substituted in the text: the script reads the parameters from environment variables. Give exactly one
                      of `command` and `script`.
                    maxLength: 262144
                    minLength: 1
                    nullable: true
                    type: string
                  workingDir:
                    description: |-
                      The directory in which the program starts. The default is the task's own directory, `$SWEEP_DIR`. The paths in
                      `files` and `outputs` are always relative to `$SWEEP_DIR`, whatever this field says.
                    maxLength: 1024
                    minLength: 1
                    nullable: true
                    type: string
                type: object
              where:
                description: |-
                  A condition in the Common Expression Language (CEL). The Sweep runs only the points for which the condition is
                  true. Parameters are strings in the condition, so convert them to compare numbers, as in `int(seed) < 20` or
                  `double(dt) > 0.1`. The limit of 10 million points applies before any point is filtered out.
                maxLength: 4096
                nullable: true
                type: string
            type: object
            x-kubernetes-validations:
            - message: give parameters, or a search
              rule: has(self.parameters) || has(self.search)
            - fieldPath: .search
              message: give exactly one of minimize and maximize
              rule: "!has(self.search) || has(self.search.minimize) != has(self.search.maximize)"
            - message: give exactly one of task and steps
              rule: has(self.task) != has(self.steps)
            - fieldPath: .task
              message: give exactly one of command and script
              rule: "!has(self.task) || has(self.task.command) != has(self.task.script)"
          status:
            default:
              observedGeneration: -1
            description: The progress of the Sweep, as the operator reports it.
            nullable: true
            properties:
              completionTime:
                description: >-
                  The time at which the Sweep ended. The field is removed if an edit gives the
                  Sweep more work.
                format: date-time
                nullable: true
                type: string
              conditions:
                description: |-
                  The standard Kubernetes conditions of the Sweep: `Ready` and `Succeeded`, and also `Reconciling` or `Stalled`
                  while that condition is true.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              deadline:
                description: |-
                  The time that `placement.deadline` stands for. One of the `notes` says if it cannot be met. If the deadline is a
                  duration, the field is removed when the Sweep ends.
                format: date-time
                nullable: true
                type: string
              estimatedCompletionTime:
                description: |-
                  The time at which the last task is expected to end. It is absent until a run time has been measured or given in
                  `expectedDuration`, and while tasks wait for their inputs.
                format: date-time
                nullable: true
                type: string
              failures:
                description: The first ten tasks that have failed, each as of its last attempt.
                items:
                  description: A task that failed, as of its last attempt.
                  properties:
                    alike:
                      default: 0
                      description: How many tasks of the step have failed in the same way, including this one.
                      format: int64
                      type: integer
                    attempts:
                      description: The number of times that the task ran.
                      format: int32
                      type: integer
                    exitCode:
                      description: >-
                        The exit code of the last attempt. If a signal ended the attempt, this is 128
                        plus the number of the signal.
                      format: int32
                      nullable: true
                      type: integer
                    message:
                      description: Says why the task counts as failed.
                      type: string
                    parameters:
                      additionalProperties:
                        type: string
                      description: The values of the task's first twelve parameters. Long values are cut short.
                      type: object
                    pool:
                      description: The name of the BackendPool on which the last attempt ran.
                      type: string
                    stderr:
                      description: The end of what the last attempt wrote to standard error.
                      type: string
                    step:
                      description: The name of the task's step, if the Sweep is a workflow.
                      nullable: true
                      type: string
                    task:
                      description: >-
                        The key that identifies the task, as in the variable `SWEEP_TASK` and the
                        results column `sweep_task`.
                      type: string
                  required:
                  - attempts
                  - message
                  - parameters
                  - pool
                  - task
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              notes:
                description: |-
                  Further remarks about the Sweep. They say which tasks are stale or run again and why, which files were not kept,
                  and which stored data was damaged.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              observedGeneration:
                description: |-
                  The `metadata.generation` of the spec that this status describes. It is -1 until the operator has seen the
                  Sweep.
                format: int64
                nullable: true
                type: integer
              observedRetry:
                description: >-
                  The latest value of the annotation `sweepgrid.dev/retry` that this status takes
                  into account.
                nullable: true
                type: string
              operatorCertificate:
                description: |-
                  The certificate, in PEM, with which commands verify the operator at `operatorUrl`. It is left out if that URL
                  names a Service, since commands then go through the API server.
                nullable: true
                type: string
              operatorUrl:
                description: The URL at which `sweepgrid results` reaches the operator.
                nullable: true
                type: string
              phase:
                description: |-
                  The state of the Sweep in one word, for people to read. Programs should read `conditions`. `Pending` means that the
                  Sweep is starting or waits for a pool. `Failed` means that it ended with failed tasks, or was stopped by them.
                  `Invalid` means that its spec cannot be run.
                enum:
                - Pending
                - Running
                - Suspended
                - Succeeded
                - Failed
                - Invalid
                nullable: true
                type: string
              pools:
                description: >-
                  The number of the Sweep's tasks on each pool, with the reason for each pool's
                  share.
                items:
                  description: The part of a Sweep's tasks that one pool has.
                  properties:
                    failed:
                      description: The number of tasks whose last attempt failed on this pool.
                      format: int64
                      type: integer
                    name:
                      description: The name of the BackendPool.
                      type: string
                    queued:
                      description: >-
                        The number of tasks that have been given to jobs on this pool, but have not
                        started.
                      format: int64
                      type: integer
                    reason:
                      description: Says why the pool gets this share of the tasks, or why it cannot take any.
                      nullable: true
                      type: string
                    running:
                      description: The number of tasks that are running on this pool.
                      format: int64
                      type: integer
                    succeeded:
                      description: The number of tasks that succeeded or were pruned on this pool.
                      format: int64
                      type: integer
                  required:
                  - failed
                  - name
                  - queued
                  - running
                  - succeeded
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              progress:
                description: >-
                  The number of tasks that have succeeded or been pruned, out of all tasks, such
                  as `212/300`.
                nullable: true
                type: string
              search:
                description: How far the search has got, if the Sweep has one.
                nullable: true
                properties:
                  best:
                    description: The trial with the best score, among those that have run to their end.
                    nullable: true
                    properties:
                      parameters:
                        additionalProperties:
                          type: string
                        description: The trial's value for each range. Long values are cut short.
                        type: object
                      score:
                        description: >-
                          The trial's score. If the Sweep has `parameters`, that is the mean over their
                          points.
                        format: double
                        type: number
                      trial:
                        description: The number of the trial, as in the results column `sweep_trial`.
                        format: int64
                        type: integer
                    required:
                    - parameters
                    - score
                    - trial
                    type: object
                  column:
                    description: The result column that is the score.
                    type: string
                  failed:
                    description: The number of trials that have failed, or have ended without a finite score.
                    format: int64
                    type: integer
                  goalReached:
                    description: Whether a trial has reached `spec.search.goal`.
                    type: boolean
                  open:
                    description: The number of trials whose values have been chosen, and that have not ended.
                    format: int64
                    type: integer
                  pruned:
                    description: The number of trials that were stopped early.
                    format: int64
                    type: integer
                  scored:
                    description: The number of trials that have run to their end, and have a score.
                    format: int64
                    type: integer
                  trials:
                    description: >-
                      How many trials the search may run. That is less than `spec.search.trials` if
                      the ranges have fewer points.
                    format: int64
                    type: integer
                required:
                - column
                - failed
                - open
                - pruned
                - scored
                - trials
                type: object
              spending:
                description: >-
                  What the Sweep costs on the pools that have a `price`. It is absent if the
                  Sweep has no budget and no such pool.
                nullable: true
                properties:
                  budget:
                    description: The Sweep's `placement.budget`.
                    format: double
                    nullable: true
                    type: number
                  forecast:
                    description: >-
                      What the Sweep is expected to have spent at its end, to two digits. It is
                      absent until a run time is known.
                    format: double
                    nullable: true
                    type: number
                  spent:
                    description: What the Sweep has spent so far, to three digits.
                    format: double
                    type: number
                required:
                - spent
                type: object
              stale:
                description: |-
                  For a Sweep that has ended, the number of its successes that are out of date because their pool has been edited
                  since. Those tasks run again when the Sweep is next edited or retried.
                format: int64
                nullable: true
                type: integer
              startTime:
                description: The time at which the Sweep first ran.
                format: date-time
                nullable: true
                type: string
              steps:
                description: The progress of each step, if the Sweep is a workflow.
                items:
                  description: The progress of one step of a workflow.
                  properties:
                    message:
                      description: Says why the step has no tasks, or why it has no pool to run on.
                      nullable: true
                      type: string
                    name:
                      description: The name of the step.
                      type: string
                    tasks:
                      description: The number of the step's tasks in each state.
                      properties:
                        failed:
                          description: The number of tasks that have failed and have no retry left.
                          format: int64
                          type: integer
                        pending:
                          description: >-
                            The number of tasks that have not been given to a pool, or that wait for their
                            inputs.
                          format: int64
                          type: integer
                        pruned:
                          description: >-
                            The number of tasks that a search has stopped early. It is left out if there
                            are none.
                          format: int64
                          type: integer
                        queued:
                          description: The number of tasks that have been given to a job, but have not started.
                          format: int64
                          type: integer
                        reused:
                          description: >-
                            The number of succeeded or pruned tasks whose result was found in the store, so
                            that they did not run again.
                          format: int64
                          type: integer
                        running:
                          description: The number of tasks that have started and have not ended.
                          format: int64
                          type: integer
                        skipped:
                          description: |-
                            The number of tasks that never started, because one of their inputs failed, because failures stopped the Sweep,
                            or because its search ended without them.
                          format: int64
                          type: integer
                        succeeded:
                          description: The number of tasks that have succeeded, and so have a result.
                          format: int64
                          type: integer
                        total:
                          description: The number of all tasks. Each step has one task at each of its points.
                          format: int64
                          type: integer
                      required:
                      - failed
                      - pending
                      - queued
                      - reused
                      - running
                      - skipped
                      - succeeded
                      - total
                      type: object
                  required:
                  - name
                  - tasks
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              tasks:
                description: >-
                  The number of the Sweep's tasks in each state. All counts except `reused` add
                  up to `total`.
                nullable: true
                properties:
                  failed:
                    description: The number of tasks that have failed and have no retry left.
                    format: int64
                    type: integer
                  pending:
                    description: >-
                      The number of tasks that have not been given to a pool, or that wait for their
                      inputs.
                    format: int64
                    type: integer
                  pruned:
                    description: >-
                      The number of tasks that a search has stopped early. It is left out if there
                      are none.
                    format: int64
                    type: integer
                  queued:
                    description: The number of tasks that have been given to a job, but have not started.
                    format: int64
                    type: integer
                  reused:
                    description: >-
                      The number of succeeded or pruned tasks whose result was found in the store, so
                      that they did not run again.
                    format: int64
                    type: integer
                  running:
                    description: The number of tasks that have started and have not ended.
                    format: int64
                    type: integer
                  skipped:
                    description: |-
                      The number of tasks that never started, because one of their inputs failed, because failures stopped the Sweep,
                      or because its search ended without them.
                    format: int64
                    type: integer
                  succeeded:
                    description: The number of tasks that have succeeded, and so have a result.
                    format: int64
                    type: integer
                  total:
                    description: The number of all tasks. Each step has one task at each of its points.
                    format: int64
                    type: integer
                required:
                - failed
                - pending
                - queued
                - reused
                - running
                - skipped
                - succeeded
                - total
                type: object
            type: object
        required:
        - spec
        title: Sweep
        type: object
    served: true
    storage: true
    subresources:
      status: {}
