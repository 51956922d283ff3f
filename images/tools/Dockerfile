# Shared by all stacks: a C toolchain for native dependencies, and the commands that agents reach for.
ARG BASE
FROM ${BASE}
USER root
COPY . /tmp/build
RUN . /tmp/build/build.sh \
 && install_packages build-essential ca-certificates curl file jq less netbase pkg-config procps \
        python3-dev python3-venv ripgrep tzdata unzip xz-utils
USER agent
