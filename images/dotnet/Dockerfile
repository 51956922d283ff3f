ARG BASE
FROM ${BASE}
ARG VERSION
USER root
COPY . /tmp/build
# Programs that the SDK builds look for ICU in the system, not beside the SDK.
RUN . /tmp/build/build.sh \
 && install_packages libicu-dev \
 && install_toolchain /opt/dotnet dotnet "$VERSION"
ENV DOTNET_ROOT=/opt/dotnet/lib/dotnet PATH=$PATH:/opt/dotnet/lib/dotnet:/home/agent/.dotnet/tools \
    DOTNET_CLI_TELEMETRY_OPTOUT=1 DOTNET_NOLOGO=1 DOTNET_ROLL_FORWARD=Major \
    DOTNET_CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE=1 NUGET_CERT_REVOCATION_MODE=offline NuGetAudit=false
USER agent
