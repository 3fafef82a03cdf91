apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [ray-cluster.yaml, server.yaml, network-policy.yaml]
images:
  # Set newName to where you have pushed the image.
  - {name: registry.example/myriad, newName: registry.example/myriad}
