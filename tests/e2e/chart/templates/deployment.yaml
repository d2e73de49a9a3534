apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: app
          image: example.invalid/app:1
          env:
            {{- range .Values.keys }}
            - name: {{ upper . }}
              valueFrom:
                secretKeyRef: {name: s, key: {{ . }}}
            {{- end }}
          volumeMounts:
            - {name: secrets, mountPath: /mnt/app, readOnly: true}
      volumes:
        - name: secrets
          csi:
            driver: secrets-store.csi.k8s.io
            readOnly: true
            volumeAttributes: {secretProviderClass: app}
