# Quota of the research department.
apiVersion: kueue.x-k8s.io/v1beta1
kind: ResourceFlavor
metadata:
  name: spot
spec:
  nodeLabels:
    spot: "yes"
---
apiVersion: kueue.x-k8s.io/v1beta1
kind: Cohort
metadata:
  name: research
spec:
  parentName: company
---
apiVersion: kueue.x-k8s.io/v1beta1
kind: ClusterQueue
metadata:
  name: team-a
spec:
  namespaceSelector: {} # Every namespace.
  # Borrow from the other teams.
  cohort: research
  flavorFungibility:
    whenCanBorrow: Borrow
  resourceGroups:
  - coveredResources: [cpu, memory]
    flavors:
    - name: spot
      resources:
      - name: cpu
        nominalQuota: 32
        borrowingLimit: 0
      - name: memory
        nominalQuota: 1024Mi
  admissionChecks:
  - budget
---
apiVersion: v1
kind:   Namespace   # Not Kueue's, so not touched.
metadata: {name: research}
---
apiVersion: kueue.x-k8s.io/v1beta1
kind: LocalQueue
metadata:
  namespace: research
  name: default
spec:
  clusterQueue: team-a
---
apiVersion: kueue.x-k8s.io/v1beta1
kind: WorkloadPriorityClass
metadata:
  name: normal
value: 0
description: Für gewöhnliche Jobs
