# The nodes that host trays and real jobs. It needs the KubeRay operator, and the secret myriad-ray.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: myriad-ray
spec:
  rayVersion: "2.61.0"
  headGroupSpec:
    rayStartParams:
      # Without its address, Ray would find it by way of a public DNS server.
      node-ip-address: $POD_IP
      disable-usage-stats: "true"
      include-dashboard: "false"
      num-cpus: "0"
      node-manager-port: "6380"
    template:
      metadata: &metadata
        labels: {app.kubernetes.io/part-of: myriad}
      spec:
        automountServiceAccountToken: false
        enableServiceLinks: false
        securityContext: &pod-security
          runAsNonRoot: true
          seccompProfile: {type: RuntimeDefault}
        containers:
          - name: ray
            image: &image registry.example/myriad:0.2.0
            ports:
              - {name: gcs-server, containerPort: 6379}
            env: &env
              - name: POD_IP
                valueFrom: {fieldRef: {fieldPath: status.podIP}}
              - {name: RAY_AUTH_MODE, value: token}
              - name: RAY_AUTH_TOKEN
                valueFrom: {secretKeyRef: {name: myriad-ray, key: token}}
            resources:
              limits: {cpu: "2", memory: 4Gi}
            # KubeRay's own probes need wget and the dashboard.
            readinessProbe: &raylet-listens
              tcpSocket: {port: 6380}
            livenessProbe: &raylet-lives
              tcpSocket: {port: 6380}
              initialDelaySeconds: 60
              failureThreshold: 6
            securityContext: &container-security
              allowPrivilegeEscalation: false
              capabilities: {drop: [ALL]}
  workerGroupSpecs:
    - groupName: workers
      replicas: 2
      minReplicas: 1
      maxReplicas: 64
      rayStartParams:
        node-ip-address: $POD_IP
        disable-usage-stats: "true"
        node-manager-port: "6380"
      template:
        metadata: *metadata
        spec:
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext: *pod-security
          containers:
            - name: ray
              image: *image
              env: *env
              # KubeRay gives these to Ray, and they are the node's room for real jobs.
              resources:
                limits: {cpu: "4", memory: 16Gi}
              readinessProbe: *raylet-listens
              livenessProbe: *raylet-lives
              securityContext: *container-security
