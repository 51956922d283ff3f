ARG BASE
FROM ${BASE}
ARG VERSION
USER root
COPY . /tmp/build
RUN . /tmp/build/build.sh && install_toolchain /opt/dotnet dotnet "$VERSION"
ENV DOTNET_ROOT=/opt/dotnet/lib/dotnet PATH=$PATH:/opt/dotnet/lib/dotnet:/home/agent/.dotnet/tools \
    DOTNET_CLI_TELEMETRY_OPTOUT=1 DOTNET_NOLOGO=1 DOTNET_ROLL_FORWARD=Major \
    DOTNET_CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE=1 NUGET_CERT_REVOCATION_MODE=offline NuGetAudit=false
USER agent
