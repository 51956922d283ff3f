# What every sandbox needs, added to the base image or to one that a repository names.
ARG BASE
FROM ${BASE}
USER root
COPY . /tmp/build
RUN . /tmp/build/build.sh \
 && missing="" \
 && for tool in bash git; do has $tool || missing="$missing $tool"; done \
 && { python3 -c 'import asyncio, ctypes' 2>/dev/null || missing="$missing python3"; } \
 && if [ -n "$missing" ]; then install_packages ca-certificates $missing; fi \
 && python3 -c 'import sys; sys.exit(sys.version_info < (3, 8) and "The image needs Python 3.8 or later.")' \
 && mkdir -p /opt/nightcrew /home/agent /workspace \
 && ln -sf "$(python3 -c 'import os, sys; print(os.path.realpath(sys.executable))')" /opt/nightcrew/python3 \
 && sed -i -e '/^agent:/d' -e '/^[^:]*:[^:]*:1000:/d' /etc/passwd /etc/group \
 && echo "agent:x:1000:1000::/home/agent:$(command -v bash)" >> /etc/passwd \
 && echo "agent:x:1000:" >> /etc/group \
 && chown -R 1000:1000 /home/agent /workspace
ENV HOME=/home/agent LANG=C.UTF-8 PATH=/home/agent/.local/bin:${PATH:-/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin}
HEALTHCHECK NONE
ENTRYPOINT []
CMD ["bash"]
WORKDIR /workspace
USER agent
