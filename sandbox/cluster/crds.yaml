apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: secretproviderclasses.secrets-store.csi.x-k8s.io
spec:
  group: secrets-store.csi.x-k8s.io
  scope: Namespaced
  names: {kind: SecretProviderClass, plural: secretproviderclasses, singular: secretproviderclass}
  versions:
    - name: v1
      served: true
      storage: true
      schema: &class
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                provider: {type: string}
                parameters: &strings {type: object, additionalProperties: {type: string}}
                secretObjects:
                  type: array
                  items:
                    type: object
                    properties:
                      secretName: {type: string}
                      type: {type: string}
                      labels: *strings
                      annotations: *strings
                      data:
                        type: array
                        items:
                          type: object
                          properties:
                            key: {type: string}
                            objectName: {type: string}
            status: {type: object}
    - {name: v1alpha1, served: true, storage: false, schema: *class}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: secretproviderclasspodstatuses.secrets-store.csi.x-k8s.io
spec:
  group: secrets-store.csi.x-k8s.io
  scope: Namespaced
  names:
    kind: SecretProviderClassPodStatus
    plural: secretproviderclasspodstatuses
    singular: secretproviderclasspodstatus
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            status:
              type: object
              properties:
                podName: {type: string}
                secretProviderClassName: {type: string}
                mounted: {type: boolean}
                targetPath: {type: string}
                objects:
                  type: array
                  items:
                    type: object
                    properties:
                      id: {type: string}
                      version: {type: string}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: rollouts.argoproj.io
spec:
  group: argoproj.io
  scope: Namespaced
  names: {kind: Rollout, plural: rollouts, singular: rollout}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                replicas: {type: integer}
                paused: {type: boolean}
                restartAt: {type: string, format: date-time}
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
