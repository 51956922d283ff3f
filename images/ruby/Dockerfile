ARG BASE
FROM ${BASE}
ARG VERSION
USER root
COPY . /tmp/build
# Ruby remembers the names of conda's compilers. Debian's take them, so that native gems find the
# system's libraries.
RUN . /tmp/build/build.sh \
 && install_toolchain /opt/ruby ruby "$VERSION" \
 && for tool in cc gcc c++ g++ cpp ar as ld nm objcopy objdump ranlib strip; do \
        ln -sf "/usr/bin/$tool" "/usr/local/bin/$(uname -m)-conda-linux-gnu-$tool"; done
ENV GEM_HOME=/home/agent/.gem BUNDLE_APP_CONFIG=/home/agent/.bundle \
    PATH=/home/agent/.gem/bin:$PATH:/opt/ruby/bin:/opt/ruby/share/rubygems/bin
USER agent
