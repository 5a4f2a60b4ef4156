---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
  name: topologies.kueue.x-k8s.io
spec:
  group: kueue.x-k8s.io
  names:
    kind: Topology
    listKind: TopologyList
    plural: topologies
    shortNames:
    - topo
    singular: topology
  scope: Cluster
  versions:
  - name: v1beta2
    schema:
      openAPIV3Schema:
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            properties:
              levels:
                items:
                  properties:
                    nodeLabel:
                      maxLength: 316
                      minLength: 1
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - nodeLabel
                  type: object
                maxItems: 16
                minItems: 1
                type: array
                x-kubernetes-list-type: atomic
                x-kubernetes-validations:
                - message: field is immutable
                  rule: self == oldSelf
                - message: must be unique
                  rule: size(self.filter(i, size(self.filter(j, j == i)) > 1)) ==
                    0
                - message: the kubernetes.io/hostname label can only be used at the
                    lowest level of topology
                  rule: size(self.filter(i, i.nodeLabel == 'kubernetes.io/hostname'))
                    == 0 || self[size(self) - 1].nodeLabel == 'kubernetes.io/hostname'
            required:
            - levels
            type: object
        type: object
    served: true
    storage: true
