apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: trainings.example.com
spec:
  group: example.com
  scope: Namespaced
  names: {plural: trainings, singular: training, kind: Training}
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    additionalPrinterColumns:
    - {name: Phase, type: string, jsonPath: .status.phase}
    - {name: Message, type: string, jsonPath: .status.message}
    schema:
      openAPIV3Schema:
        type: object
        required: [spec]
        properties:
          spec:
            type: object
            required: [image, workers]
            properties:
              image: {type: string}
              workers: {type: integer, format: int32, minimum: 1}
              podAnnotations: {type: object, additionalProperties: {type: string}}
          status:
            type: object
            properties:
              phase: {type: string}
              message: {type: string}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: training-operator, namespace: default}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: training-operator}
rules:
# Resources are plural. A rule for "jobset" is accepted, and grants nothing.
- apiGroups: [jobset.x-k8s.io]
  resources: [jobsets]
  verbs: [get, list, watch, create]
- apiGroups: [example.com]
  resources: [trainings]
  verbs: [get, list, watch]
- apiGroups: [example.com]
  resources: [trainings/status]
  verbs: [patch]
# An owner reference that blocks its owner's deletion needs this.
- apiGroups: [example.com]
  resources: [trainings/finalizers]
  verbs: [update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: training-operator}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: training-operator}
subjects:
- {kind: ServiceAccount, name: training-operator, namespace: default}
