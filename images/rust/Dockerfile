ARG BASE
FROM ${BASE}
ARG VERSION
USER root
COPY . /tmp/build
RUN . /tmp/build/build.sh && install_toolchain /opt/rust rust "$VERSION"
ENV PATH=/home/agent/.cargo/bin:$PATH:/opt/rust/bin
USER agent
