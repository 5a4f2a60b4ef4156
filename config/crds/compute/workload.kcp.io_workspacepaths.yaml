---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
  name: workspacepaths.workload.kcp.io
spec:
  group: workload.kcp.io
  names:
    categories:
    - kcp
    kind: WorkspacePath
    listKind: WorkspacePathList
    plural: workspacepaths
    singular: workspacepath
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.path
      name: Path
      type: string
    - jsonPath: .spec.logicalCluster
      name: Logical Cluster
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.problem
      name: Problem
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          WorkspacePath records the logical cluster that a path led to when it was first resolved. Grants, policies and
          storage offers that name the path mean that logical cluster, so a new workspace at the path inherits nothing.
          The plugin writes it, and so does a hub that may read the path's Workspace.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: WorkspacePathSpec is one resolution.
            properties:
              logicalCluster:
                maxLength: 63
                pattern: ^[a-z0-9][-a-z0-9]*$
                type: string
              path:
                description: Path is absolute, such as root:team-a.
                maxLength: 1024
                type: string
                x-kubernetes-validations:
                - message: the path cannot change
                  rule: self == oldSelf
            required:
            - logicalCluster
            - path
            type: object
          status:
            description: WorkspacePathStatus is what was found when the path was last
              looked up.
            properties:
              problem:
                description: Problem is set while the path leads to another workspace,
                  or to none.
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
