# The pi coding agent, with a Node.js of its own that stays off PATH so that projects keep theirs.
ARG BASE
FROM ${BASE}
USER root
COPY . /tmp/build
RUN . /tmp/build/build.sh \
 && { /usr/bin/python3 -c 'import ensurepip' || install_packages python3-venv; } \
 && install_toolchain /opt/pi nodejs 22 \
 && PATH=/opt/pi/bin:$PATH npm install --global --prefix /opt/pi --ignore-scripts --no-audit \
        --no-fund @earendil-works/pi-coding-agent@1.11.0
USER agent
