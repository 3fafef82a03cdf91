# One image for the server and for Ray's nodes. From the repository's root:
#   docker build --file deploy/Dockerfile --tag myriad:0.2.0 .
FROM python:3.11-slim-bookworm AS build

# PyPI's torch brings several gigabytes of CUDA. For GPUs, leave this empty to take that.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
ENV PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_NO_CACHE_DIR=1 PIP_CONSTRAINT=/source/requirements.lock
WORKDIR /source
COPY requirements.lock .
RUN python -m venv /opt/myriad \
    && /opt/myriad/bin/pip install --no-deps ${TORCH_INDEX:+--index-url "$TORCH_INDEX"} torch
COPY . .
RUN /opt/myriad/bin/pip install '.[models,apps,postgres]'


FROM python:3.11-slim-bookworm

# Unless ray_bootstrap_config.yaml exists, `ray start` asks which cloud it is on.
# KubeRay may start Ray from a login shell, which resets PATH.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends bubblewrap openssl tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --create-home myriad \
    && install -d -o myriad -g myriad -m 700 /var/lib/myriad /etc/myriad/tls \
    && install -d -o myriad -g myriad -m 755 /etc/myriad/scrape \
    && ln -s /opt/myriad/bin/ray /usr/local/bin/ray \
    && echo '{}' > /home/myriad/ray_bootstrap_config.yaml
COPY --from=build /opt/myriad /opt/myriad
COPY deploy/docker/ /opt/myriad/bin/

ENV PATH=/opt/myriad/bin:$PATH \
    HOME=/home/myriad \
    MYRIAD_HOME=/var/lib/myriad \
    RAY_USAGE_STATS_ENABLED=0 \
    RAY_USAGE_STATS_REPORT_URL=disabled \
    HF_HUB_DISABLE_TELEMETRY=1
USER 10001:10001
WORKDIR /home/myriad
EXPOSE 7470 7471
HEALTHCHECK --start-period=2m CMD ["myriad-ready", "https://127.0.0.1:7471"]
# Something has to reap the processes that jobs leave behind.
ENTRYPOINT ["tini", "--"]
CMD ["myriad", "up", "--host=0.0.0.0", \
     "--tls-cert=/etc/myriad/tls/tls.crt", "--tls-key=/etc/myriad/tls/tls.key"]
