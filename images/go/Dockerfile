ARG BASE
FROM ${BASE}
ARG VERSION
USER root
COPY . /tmp/build
RUN . /tmp/build/build.sh && install_toolchain /opt/go go-nocgo "$VERSION"
# The `nocgo` build only leaves out conda's C compiler. Debian's takes its place.
ENV PATH=/opt/go/go/bin:/opt/go/bin:/home/agent/go/bin:$PATH CGO_ENABLED=1 CC=gcc CXX=g++
USER agent
