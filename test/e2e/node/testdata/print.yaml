apiVersion: batch/v1
kind: Job
metadata:
  name: print
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      containers:
      - name: print
        image: busybox
        command: [sh, -ec, 'echo "$(cat /settings/colour) $(cat /login/password) $COLOUR $PASSWORD"']
        env:
        - name: COLOUR
          valueFrom:
            configMapKeyRef: {name: settings, key: colour}
        - name: PASSWORD
          valueFrom:
            secretKeyRef: {name: login, key: password}
        volumeMounts:
        - {name: settings, mountPath: /settings}
        - {name: login, mountPath: /login}
      volumes:
      - name: settings
        configMap: {name: settings}
      - name: login
        secret: {secretName: login}
