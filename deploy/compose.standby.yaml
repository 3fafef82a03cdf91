# Keeps the tables in PostgreSQL, and adds a second server. Whichever starts first leads.
#   export COMPOSE_FILE=deploy/compose.yaml:deploy/compose.standby.yaml POSTGRES_PASSWORD=...
#   export MYRIAD_ADDRESS=localhost:7470,localhost:7472
# It shows the pair on one machine, and so does not outlast that machine.
x-pair: &pair
  environment:
    MYRIAD_DATABASE: postgresql://myriad@postgres/myriad
    PGPASSWORD: ${POSTGRES_PASSWORD:?Choose a password for PostgreSQL}
  depends_on:
    certificate: {condition: service_completed_successfully}
    postgres: {condition: service_healthy}
  # A standby is alive, but never ready.
  healthcheck:
    test: [CMD, myriad-ready, "https://127.0.0.1:7471", healthz]

services:
  postgres:
    image: postgres:15
    restart: unless-stopped
    security_opt: ["no-new-privileges:true"]
    environment:
      POSTGRES_USER: myriad
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Choose a password for PostgreSQL}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=myriad]
      interval: 5s

  myriad:
    <<: *pair

  standby:
    <<: *pair
    extends: {file: compose.yaml, service: myriad}
    ports: !override ["127.0.0.1:7472:7470", "127.0.0.1:7473:7471"]

  # The home names a socket in the leader's container, which may be either.
  token:
    entrypoint: [tini, --, sh, -c, 'until [ -s "$$MYRIAD_HOME/address" ]; do sleep 1; done;
      MYRIAD_TOKEN=$$(cat "$$MYRIAD_HOME/token") exec "$$@"', sh]
    environment:
      MYRIAD_ADDRESS: myriad:7470,standby:7470
      MYRIAD_CA_FILE: /etc/myriad/scrape/ca.crt

  prometheus:
    command: [--config.file=/etc/prometheus/pair.yml, --storage.tsdb.path=/prometheus]

volumes:
  postgres:
