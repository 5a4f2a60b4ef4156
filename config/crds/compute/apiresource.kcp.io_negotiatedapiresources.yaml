---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
  name: negotiatedapiresources.apiresource.kcp.io
spec:
  group: apiresource.kcp.io
  names:
    categories:
    - kcp
    kind: NegotiatedAPIResource
    listKind: NegotiatedAPIResourceList
    plural: negotiatedapiresources
    singular: negotiatedapiresource
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.publish
      name: Publish
      priority: 1
      type: boolean
    - jsonPath: .spec.groupVersion
      name: API Version
      priority: 1
      type: string
    - jsonPath: .spec.plural
      name: API Resource
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Published")].status
      name: Published
      type: string
    - jsonPath: .status.conditions[?(@.type=="Enforced")].status
      name: Enforced
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          NegotiatedAPIResource is one version of a resource as workspaces get it: the union of the
          compatible imports, or a schema that the provider has pinned.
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
            description: NegotiatedAPIResourceSpec is written by the hub, except for
              Publish and Pinned.
            properties:
              additionalPrinterColumns:
                description: AdditionalPrinterColumns are what kubectl get shows.
                items:
                  description: CustomResourceColumnDefinition specifies a column for
                    server side printing.
                  properties:
                    description:
                      description: description is a human readable description of
                        this column.
                      type: string
                    format:
                      description: |-
                        format is an optional OpenAPI type definition for this column. The 'name' format is applied
                        to the primary identifier column to assist in clients identifying column is the resource name.
                        See https://github.com/OAI/OpenAPI-Specification/blob/master/versions/2.0.md#data-types for details.
                      type: string
                    jsonPath:
                      description: |-
                        jsonPath is a simple JSON path (i.e. with array notation) which is evaluated against
                        each custom resource to produce the value for this column.
                      type: string
                    name:
                      description: name is a human readable name for the column.
                      type: string
                    priority:
                      description: |-
                        priority is an integer defining the relative importance of this column compared to others. Lower
                        numbers are considered higher priority. Columns that may be omitted in limited space scenarios
                        should be given a priority greater than 0.
                      format: int32
                      type: integer
                    type:
                      description: |-
                        type is an OpenAPI type definition for this column.
                        See https://github.com/OAI/OpenAPI-Specification/blob/master/versions/2.0.md#data-types for details.
                      type: string
                  required:
                  - jsonPath
                  - name
                  - type
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              categories:
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              groupVersion:
                description: GroupVersion is the apiVersion of the resource's objects,
                  such as batch/v1.
                maxLength: 317
                pattern: ^([a-z0-9.-]+/)?[a-z0-9-]+$
                type: string
              kind:
                minLength: 1
                type: string
              listKind:
                description: ListKind defaults to the kind followed by List.
                type: string
              openAPIV3Schema:
                description: OpenAPIV3Schema is a structural schema.
                type: object
                x-kubernetes-map-type: atomic
                x-kubernetes-preserve-unknown-fields: true
              pinned:
                description: Pinned makes the whole spec the provider's. Imports are
                  compared with it and never change it.
                type: boolean
              plural:
                description: Plural is the resource's name in URLs, such as jobs.
                maxLength: 63
                pattern: ^[a-z0-9-]+$
                type: string
              publish:
                default: true
                description: Publish offers the resource to workspaces. Of several
                  versions, one is published.
                type: boolean
              scope:
                description: ResourceScope is an enum defining the different scopes
                  available to a custom resource
                enum:
                - Namespaced
                - Cluster
                type: string
              shortNames:
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              singular:
                type: string
              subresources:
                description: CustomResourceSubresources defines the status and scale
                  subresources for CustomResources.
                properties:
                  scale:
                    description: scale indicates the custom resource should serve
                      a `/scale` subresource that returns an `autoscaling/v1` Scale
                      object.
                    properties:
                      labelSelectorPath:
                        description: |-
                          labelSelectorPath defines the JSON path inside of a custom resource that corresponds to Scale `status.selector`.
                          Only JSON paths without the array notation are allowed.
                          Must be a JSON Path under `.status` or `.spec`.
                          Must be set to work with HorizontalPodAutoscaler.
                          The field pointed by this JSON path must be a string field (not a complex selector struct)
                          which contains a serialized label selector in string form.
                          More info: https://kubernetes.io/docs/tasks/access-kubernetes-api/custom-resources/custom-resource-definitions#scale-subresource
                          If there is no value under the given path in the custom resource, the `status.selector` value in the `/scale`
                          subresource will default to the empty string.
                        type: string
                      specReplicasPath:
                        description: |-
                          specReplicasPath defines the JSON path inside of a custom resource that corresponds to Scale `spec.replicas`.
                          Only JSON paths without the array notation are allowed.
                          Must be a JSON Path under `.spec`.
                          If there is no value under the given path in the custom resource, the `/scale` subresource will return an error on GET.
                        type: string
                      statusReplicasPath:
                        description: |-
                          statusReplicasPath defines the JSON path inside of a custom resource that corresponds to Scale `status.replicas`.
                          Only JSON paths without the array notation are allowed.
                          Must be a JSON Path under `.status`.
                          If there is no value under the given path in the custom resource, the `status.replicas` value in the `/scale` subresource
                          will default to 0.
                        type: string
                    required:
                    - specReplicasPath
                    - statusReplicasPath
                    type: object
                  status:
                    description: |-
                      status indicates the custom resource should serve a `/status` subresource.
                      When enabled:
                      1. requests to the custom resource primary endpoint ignore changes to the `status` stanza of the object.
                      2. requests to the custom resource `/status` subresource ignore changes to anything other than the `status` stanza of the object.
                    type: object
                type: object
            required:
            - groupVersion
            - kind
            - openAPIV3Schema
            - plural
            - scope
            type: object
          status:
            description: NegotiatedAPIResourceStatus is written by the hub.
            properties:
              conditions:
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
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
              droppedRules:
                description: DroppedRules lists the CEL rules in the spec that the
                  APIResourceSchema lacks.
                items:
                  description: DroppedRule is a CEL rule that is not published because
                    kcp refuses it. Clusters still apply it.
                  properties:
                    message:
                      description: Message is kcp's refusal.
                      type: string
                    path:
                      description: Path is the JSON path of the field that has the
                        rule.
                      type: string
                    rule:
                      type: string
                  required:
                  - path
                  - rule
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              schemaName:
                description: SchemaName names the APIResourceSchema that the APIExport
                  lists for this version.
                type: string
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: the name must be <plural>.<version>.<group or core>
          rule: 'self.metadata.name == self.spec.plural + ''.'' + (self.spec.groupVersion.contains(''/'')
            ? self.spec.groupVersion.substring(self.spec.groupVersion.indexOf(''/'')
            + 1) + ''.'' + self.spec.groupVersion.substring(0, self.spec.groupVersion.indexOf(''/''))
            : self.spec.groupVersion + ''.core'')'
    served: true
    storage: true
    subresources:
      status: {}
