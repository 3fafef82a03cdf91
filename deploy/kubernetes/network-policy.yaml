# Whoever reaches Ray with its token runs code on every node, and Ray's traffic is not encrypted.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: myriad
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/part-of: myriad}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/part-of: myriad}
    - ports: [{port: 7470}, {port: 7471}]
