# The server: always one, since its state is one SQLite file. It needs the secret myriad-tls.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: myriad
spec:
  replicas: 1
  serviceName: myriad
  selector:
    matchLabels: {app.kubernetes.io/name: myriad}
  template:
    metadata:
      labels: {app.kubernetes.io/name: myriad, app.kubernetes.io/part-of: myriad}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 660
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: myriad
          image: registry.example/myriad:0.2.0
          # The server is a Ray driver, and so needs a Ray node beside it. This one takes no work.
          args:
            - sh
            - -c
            - >-
              ray start --address=myriad-ray-head-svc:6379 --node-ip-address="$POD_IP"
              --num-cpus=0 --object-store-memory=200000000 --disable-usage-stats
              && exec myriad up --ray-address=myriad-ray-head-svc:6379 --host=0.0.0.0
              --tls-cert=/etc/myriad/tls/tls.crt --tls-key=/etc/myriad/tls/tls.key
              --public-url=https://myriad:7471
          env:
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            - {name: RAY_AUTH_MODE, value: token}
            - name: RAY_AUTH_TOKEN
              valueFrom: {secretKeyRef: {name: myriad-ray, key: token}}
          ports:
            - {name: grpc, containerPort: 7470}
            - {name: https, containerPort: 7471}
          resources:
            requests: {cpu: "2", memory: 4Gi}
            limits: {memory: 8Gi}
          startupProbe:
            httpGet: {scheme: HTTPS, port: https, path: /healthz}
            failureThreshold: 60
          livenessProbe:
            httpGet: {scheme: HTTPS, port: https, path: /healthz}
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {scheme: HTTPS, port: https, path: /readyz}
            timeoutSeconds: 10
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: home, mountPath: /var/lib/myriad}
            - {name: tls, mountPath: /etc/myriad/tls, readOnly: true}
            - {name: shared-memory, mountPath: /dev/shm}
      volumes:
        - name: tls
          secret: {secretName: myriad-tls, defaultMode: 0440}
        - name: shared-memory
          emptyDir: {medium: Memory}
  volumeClaimTemplates:
    - metadata: {name: home}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 100Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: myriad
spec:
  selector: {app.kubernetes.io/name: myriad}
  # There is no other server to turn to, and one with a full disk still answers reads and scrapes.
  publishNotReadyAddresses: true
  ports:
    - {name: grpc, port: 7470}
    - {name: https, port: 7471}
