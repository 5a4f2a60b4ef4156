---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
  name: resourceflavors.kueue.x-k8s.io
spec:
  group: kueue.x-k8s.io
  names:
    kind: ResourceFlavor
    listKind: ResourceFlavorList
    plural: resourceflavors
    shortNames:
    - flavor
    - flavors
    - rf
    singular: resourceflavor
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
              nodeLabels:
                additionalProperties:
                  type: string
                maxProperties: 8
                type: object
                x-kubernetes-map-type: atomic
              nodeTaints:
                items:
                  properties:
                    effect:
                      type: string
                    key:
                      type: string
                    timeAdded:
                      format: date-time
                      type: string
                    value:
                      type: string
                  required:
                  - effect
                  - key
                  type: object
                maxItems: 8
                type: array
                x-kubernetes-list-type: atomic
                x-kubernetes-validations:
                - message: 'supported taint effect values: ''NoSchedule'', ''PreferNoSchedule'',
                    ''NoExecute'''
                  rule: self.all(x, x.effect in ['NoSchedule', 'PreferNoSchedule',
                    'NoExecute'])
              tolerations:
                items:
                  properties:
                    effect:
                      type: string
                    key:
                      type: string
                    operator:
                      type: string
                    tolerationSeconds:
                      format: int64
                      type: integer
                    value:
                      type: string
                  type: object
                maxItems: 8
                type: array
                x-kubernetes-list-type: atomic
                x-kubernetes-validations:
                - message: operator must be Exists when 'key' is empty, which means
                    'match all values and all keys'
                  rule: 'self.all(x, !has(x.key) ? x.operator == ''Exists'' : true)'
                - message: effect must be 'NoExecute' when 'tolerationSeconds' is
                    set
                  rule: 'self.all(x, has(x.tolerationSeconds) ? x.effect == ''NoExecute''
                    : true)'
                - message: 'supported toleration values: ''Equal''(default), ''Exists'''
                  rule: self.all(x, !has(x.operator) || x.operator in ['Equal', 'Exists'])
                - message: a value must be empty when 'operator' is 'Exists'
                  rule: 'self.all(x, has(x.operator) && x.operator == ''Exists'' ?
                    !has(x.value) : true)'
                - message: 'supported taint effect values: ''NoSchedule'', ''PreferNoSchedule'',
                    ''NoExecute'''
                  rule: self.all(x, !has(x.effect) || x.effect in ['NoSchedule', 'PreferNoSchedule',
                    'NoExecute'])
              topologyName:
                maxLength: 253
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                type: string
            type: object
            x-kubernetes-validations:
            - message: at least one nodeLabel is required when topology is set
              rule: '!has(self.topologyName) || self.nodeLabels.size() >= 1'
            - message: nodeLabels are immutable when topologyName is set
              rule: '!has(oldSelf.topologyName) || (has(self.nodeLabels) == has(oldSelf.nodeLabels)
                && (!has(self.nodeLabels) || self.nodeLabels == oldSelf.nodeLabels))'
            - message: tolerations are immutable when topologyName is set
              rule: '!has(oldSelf.topologyName) || (has(self.tolerations) == has(oldSelf.tolerations)
                && (!has(self.tolerations) || self.tolerations == oldSelf.tolerations))'
            - message: topologyName is immutable when topologyName is set
              rule: '!has(oldSelf.topologyName) || (has(self.topologyName) && self.topologyName
                == oldSelf.topologyName)'
        type: object
    served: true
    storage: true
