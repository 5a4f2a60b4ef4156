apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: rehearsals.theatre.example.com
spec:
  group: theatre.example.com
  names: {kind: Rehearsal, plural: rehearsals}
  scope: Namespaced
  versions:
  - name: v1
    served: true
    storage: true
    subresources:
      status: {}
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            properties:
              control:
                type: object
                properties:
                  paused: {type: boolean}
              script: {type: string}
              cast:
                type: array
                items:
                  type: object
                  required: [role, template]
                  properties:
                    role: {type: string}
                    size: {type: integer, default: 1}
                    template: {type: object, x-kubernetes-preserve-unknown-fields: true}
              encore: {type: boolean}
          status:
            type: object
            properties:
              phase: {type: string}
              note: {type: string}
              endedAt: {type: string}
              observedGeneration: {type: integer}
