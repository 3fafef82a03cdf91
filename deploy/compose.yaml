# Myriad, Prometheus and Grafana on one machine, published on loopback only:
#   GRAFANA_PASSWORD=... docker compose --file deploy/compose.yaml up --build --detach
name: myriad

x-confined: &confined
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-myriad: &myriad
  <<: *confined
  image: myriad:0.2.0
  # The name on a public registry is somebody else's.
  pull_policy: never

services:
  certificate:
    <<: *myriad
    # The others start after this one, and use its image. Builds of one tag would collide.
    build: {context: .., dockerfile: deploy/Dockerfile}
    pull_policy: build
    command: [myriad-first-start, certificate]
    network_mode: none
    volumes: ["tls:/etc/myriad/tls", "scrape:/etc/myriad/scrape"]

  myriad:
    <<: *myriad
    restart: unless-stopped
    stop_grace_period: 11m
    shm_size: 256m
    ports: ["127.0.0.1:7470:7470", "127.0.0.1:7471:7471"]
    command:
      - myriad
      - up
      - --host=0.0.0.0
      - --tls-cert=/etc/myriad/tls/tls.crt
      - --tls-key=/etc/myriad/tls/tls.key
      - --public-url=https://localhost:7471
    volumes: ["home:/var/lib/myriad", "tls:/etc/myriad/tls:ro", /tmp]
    depends_on:
      certificate: {condition: service_completed_successfully}

  token:
    <<: *myriad
    command: [myriad-first-start, token]
    network_mode: service:myriad
    volumes: ["home:/var/lib/myriad:ro", "scrape:/etc/myriad/scrape"]
    depends_on:
      myriad: {condition: service_healthy}

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - scrape:/etc/myriad/scrape:ro
      - prometheus:/prometheus
    depends_on:
      token: {condition: service_completed_successfully}

  grafana:
    <<: *confined
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    tmpfs: [/tmp]
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?Choose a password for Grafana's admin}
      # Each of these would contact Grafana Labs or Gravatar.
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PLUGIN_ADMIN_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_PLUGINS_PUBLIC_KEY_RETRIEVAL_DISABLED: "true"
      GF_SECURITY_DISABLE_GRAVATAR: "true"
      GF_SNAPSHOTS_EXTERNAL_ENABLED: "false"
      # Should anything else look for the plugin catalogue, it finds Grafana itself.
      GF_GRAFANA_COM_URL: http://127.0.0.1:3000
      GF_GRAFANA_COM_API_URL: http://127.0.0.1:3000/api
    volumes:
      - ./grafana/datasources.yaml:/etc/grafana/provisioning/datasources/myriad.yaml:ro
      - ./grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/myriad.yaml:ro
      - ./grafana/myriad.json:/etc/grafana/dashboards/myriad.json:ro
      - grafana:/var/lib/grafana

volumes:
  home:
  tls:
  scrape:
  prometheus:
  grafana:
