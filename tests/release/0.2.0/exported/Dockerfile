# docker build --tag signing --build-arg MYRIAD=SOURCE .
# SOURCE is a wheel or a checkout of Myriad inside this folder, or a git+https:// URL.
FROM python:3.11-slim-bookworm AS build

ARG MYRIAD
RUN apt-get update \
    && apt-get install --yes --no-install-recommends git \
    && python -m venv /opt/myriad
ENV PATH=/opt/myriad/bin:$PATH PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_NO_CACHE_DIR=1
WORKDIR /source
COPY . .
# Never by its name alone: Myriad is not on PyPI, so that name could be anybody's.
RUN case "$MYRIAD" in \
        "") echo "Give --build-arg MYRIAD=SOURCE. The README says how." >&2; exit 2 ;; \
        *://*) myriad="myriad-os[apps] @ $MYRIAD" ;; \
        *) myriad="./$MYRIAD[apps]" ;; \
    esac \
    && pip install "$myriad" --requirement requirements.txt


FROM python:3.11-slim-bookworm

RUN useradd --uid 10001 --user-group --create-home myriad \
    && install -d -o myriad -g myriad -m 700 /state
COPY --from=build /opt/myriad /opt/myriad
WORKDIR /export
COPY app/ app/

ENV PATH=/opt/myriad/bin:$PATH MYRIAD_APP_STATE=/state
USER 10001:10001
VOLUME /state
EXPOSE 8080
HEALTHCHECK --start-period=2m CMD ["python", "-c", \
    "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8080); c.request('GET', '/healthz'); assert c.getresponse().status == 200"]
CMD ["myriad", "app", "serve", "app", "--host=0.0.0.0"]
