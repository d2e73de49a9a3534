apiVersion: secrets-store.csi.x-k8s.io/v1
kind: SecretProviderClass
metadata:
  name: app
spec:
  provider: azure
  parameters:
    keyvaultName: {{ .Values.vault }}
    tenantID: 00000000-0000-0000-0000-000000000000
    objects: |
      array:
        {{- range .Values.keys }}
        - |
          objectName: {{ . }}
          objectType: secret
        {{- end }}
  secretObjects:
    - secretName: s
      type: opaque
      data:
        {{- range .Values.keys }}
        - key: {{ . }}
          objectName: {{ . }}
        {{- end }}
