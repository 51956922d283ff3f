# The `packages` of agent.yml.
ARG BASE
FROM ${BASE}
ARG PACKAGES
USER root
COPY . /tmp/build
RUN . /tmp/build/build.sh && install_packages $PACKAGES
USER agent
