# What every sandbox needs, added to the base image or to one that a repository names.
ARG BASE
FROM ${BASE}
USER root
COPY . /tmp/build
RUN . /tmp/build/build.sh \
 && missing="" \
 && for tool in bash git python3; do has $tool || missing="$missing $tool"; done \
 && if [ -n "$missing" ]; then install_packages ca-certificates $missing; fi \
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
