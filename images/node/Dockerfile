ARG BASE
FROM ${BASE}
ARG VERSION
USER root
COPY . /tmp/build
RUN . /tmp/build/build.sh \
 && { install_toolchain /opt/node nodejs "$VERSION" \
      || install_toolchain /opt/node nodejs "${VERSION%%.*}"; }
# With `nodedir`, native modules compile against these headers and download none.
ENV PATH=$PATH:/opt/node/bin npm_config_prefix=/home/agent/.local npm_package_config_node_gyp_nodedir=/opt/node \
    npm_config_audit=false npm_config_fund=false npm_config_update_notifier=false
USER agent
