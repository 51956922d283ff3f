# The web process and the worker. From the top of the repository:
#   docker build --file deploy/Dockerfile --tag nightcrew .
# BASE is any Debian or Ubuntu image whose python3 is 3.11 or later.
ARG BASE=debian:bookworm-slim

FROM ${BASE} AS system
RUN apt-get update -qq \
 && DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends \
        ca-certificates git python3 python3-venv tzdata \
 && rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb
# Python's libraries bring their own trust store, which lacks an authority that BASE adds.
ENV SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt

FROM system AS build
WORKDIR /source
ENV PIP_CERT=${SSL_CERT_FILE} UV_COMPILE_BYTECODE=1 UV_NO_CACHE=1 VIRTUAL_ENV=/opt/nightcrew
COPY pyproject.toml requirements.lock ./
# As a constraint, the lock pins what Nightcrew needs and brings in none of the development tools.
RUN python3 -m venv /opt/uv \
 && /opt/uv/bin/pip install --quiet --constraint requirements.lock uv \
 && python3 -m venv --without-pip "$VIRTUAL_ENV" \
 && /opt/uv/bin/uv pip install --quiet --constraint requirements.lock -r pyproject.toml
COPY . .
# Further model providers, such as "bedrock,vertex".
ARG EXTRAS=
RUN /opt/uv/bin/uv pip install --quiet --constraint requirements.lock ".[${EXTRAS}]"

FROM system
RUN useradd --uid 10001 --user-group --home-dir /var/lib/nightcrew nightcrew \
 && install -d -o nightcrew -g nightcrew -m 0700 /var/lib/nightcrew
COPY --from=build /opt/nightcrew /opt/nightcrew
COPY deploy/health.py /opt/nightcrew/health.py
ENV PATH=/opt/nightcrew/bin:$PATH \
    NIGHTCREW_HOME=/var/lib/nightcrew NIGHTCREW_HOST=0.0.0.0 NIGHTCREW_LOG_FORMAT=json
USER nightcrew
WORKDIR /var/lib/nightcrew
EXPOSE 8000
CMD ["nightcrew", "--help"]
