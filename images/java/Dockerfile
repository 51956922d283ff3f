ARG BASE
FROM ${BASE}
ARG VERSION
USER root
COPY . /tmp/build
RUN . /tmp/build/build.sh \
 && if [ "${VERSION%%.*}" -ge 24 ]; then gradle="gradle >=9.1"; else gradle="gradle 8.*"; fi \
 && install_toolchain /opt/java openjdk "$VERSION" "maven 3.9.*" "$gradle" ant \
 && ln -s "$(dirname "$(dirname "$(realpath /opt/java/bin/javac)")")" /opt/java/home \
 && install -m 644 /tmp/build/jvm.sh /opt/nightcrew/jvm.sh
ENV JAVA_HOME=/opt/java/home PATH=$PATH:/opt/java/bin BASH_ENV=/opt/nightcrew/jvm.sh \
    GRADLE_OPTS=-Dorg.gradle.daemon=false
USER agent
