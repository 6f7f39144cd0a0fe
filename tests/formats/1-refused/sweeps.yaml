# What the first release ran, and is now refused. store/ is what it left of each, and NAME.csv what it printed.
apiVersion: sweepgrid.dev/v1alpha1
kind: Sweep
metadata: {name: spec}
spec:
  parameters:
    - {name: python, values: [3.10, 3.11]}
    - zip: [{name: RANDOM, values: [9, 10]}, {name: country, values: [se, false]}]
    - {name: most, values: [95]}
  where: RANDOM < most && python >= '3.11'
  task: {script: 'echo made | tee out; test $country = se', outputs: [out], retries: 0}
---
apiVersion: sweepgrid.dev/v1alpha1
kind: Sweep
metadata: {name: tables}
spec:
  parameters:
    - concat:
        - table: {csv: "city,dose\n,mg\nOslo,7\n"}
        - table: {stored: cyrillic}
        - table: {configMapKeyRef: {name: sheets, key: unmarked}}
  task: {script: 'echo made | tee out', outputs: [out]}
---
apiVersion: sweepgrid.dev/v1alpha1
kind: Sweep
metadata: {name: written}
spec:
  parameters:
    - table: {step: list, output: rows.csv}
  steps:
    - {name: list, script: 'printf "city,SECONDS\nZ\374rich,1\nBern,4\nTotal,5\n" >rows.csv'}
    - {name: use, after: [list], script: 'echo made | tee out', outputs: [out]}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: sheets}
binaryData: {unmarked: AGMAaQB0AHkALABkAG8AcwBlAAoARwBlAG4A6AB2AGUALAAzAAo=}
