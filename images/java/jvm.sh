# Read by bash before each command. The JVM ignores the variables that lead other programs to the
# gateway, so they are translated here.
if [[ -n ${HTTPS_PROXY:-} && -f ${SSL_CERT_FILE:-} && -z ${NIGHTCREW_JVM_READY:-} ]]; then
    export NIGHTCREW_JVM_READY=1
    _store=$HOME/.gateway.jks _proxy=${HTTPS_PROXY#*://}
    _proxy=${_proxy%/}
    [[ -f $_store ]] || keytool -importcert -noprompt -storetype JKS -storepass public \
        -keystore "$_store" -file "$SSL_CERT_FILE" >/dev/null 2>&1
    export JAVA_TOOL_OPTIONS="-Dhttps.proxyHost=${_proxy%:*} -Dhttps.proxyPort=${_proxy##*:}\
 -Djavax.net.ssl.trustStore=$_store -Daether.connector.http.useSystemProperties=true\
 ${JAVA_TOOL_OPTIONS:-}"
    unset _store _proxy
fi
