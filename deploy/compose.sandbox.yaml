# Lets commands and apps' tools have their sandbox, which Docker's default profiles forbid.
# It loosens the container around the server, so use it only if tenants run their own code:
#   export COMPOSE_FILE=deploy/compose.yaml:deploy/compose.sandbox.yaml
services:
  myriad:
    security_opt: [seccomp=unconfined, apparmor=unconfined, systempaths=unconfined]
