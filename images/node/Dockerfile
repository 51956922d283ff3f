ARG BASE
FROM ${BASE}
ARG VERSION
USER root
COPY . /tmp/build
RUN . /tmp/build/build.sh \
 && { install_toolchain /opt/node nodejs "$VERSION" \
      || install_toolchain /opt/node nodejs "${VERSION%%.*}"; } \
 && if NODE_USE_ENV_PROXY=1 HTTPS_PROXY=http://localhost /opt/node/bin/node -e 0 2>&1 | grep -q EHPA; \
    then install /tmp/build/quiet-node.sh /usr/local/bin/node; fi
# With `nodedir`, a recent node-gyp compiles against these headers and downloads none.
ENV PATH=$PATH:/opt/node/bin npm_config_prefix=/home/agent/.local \
    npm_package_config_node_gyp_nodedir=/opt/node \
    npm_config_audit=false npm_config_fund=false npm_config_update_notifier=false
USER agent
