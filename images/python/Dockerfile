ARG BASE
FROM ${BASE}
ARG VERSION
USER root
COPY . /tmp/build
RUN . /tmp/build/build.sh \
 && python=/usr/bin/python3 \
 && if ! $python --version | grep -qF "Python $VERSION."; then \
        install_toolchain /opt/python python "$VERSION"; python=/opt/python/bin/python; fi \
 && $python -m venv /opt/venv \
 && /opt/venv/bin/pip install --quiet --upgrade pip pytest setuptools wheel \
        "uv; python_version >= '3.8'" \
 && chown -R agent:agent /opt/venv
# Every package manager installs into this one environment, so commands need no `uv run` in front.
ENV VIRTUAL_ENV=/opt/venv UV_PROJECT_ENVIRONMENT=/opt/venv UV_PYTHON=/opt/venv/bin/python \
    PIP_DISABLE_PIP_VERSION_CHECK=1 PATH=/opt/venv/bin:$PATH
USER agent
