# Sourced by every Dockerfile here. POSIX sh, because an image that a repository names may lack bash.
set -eu
umask 022
export HOME=/tmp/build/home DEBIAN_FRONTEND=noninteractive
mkdir -p "$HOME"
trap 'cd / && rm -rf /tmp/build' EXIT

# The machine's own certificate authorities are trusted for this step and do not stay in the image.
ca=/tmp/build/ca.pem
export SSL_CERT_FILE=$ca PIP_CERT=$ca NODE_EXTRA_CA_CERTS=$ca

has() { command -v "$1" >/dev/null 2>&1; }

install_packages() {
    if has apt-get; then
        mkdir -p /usr/share/man/man1 # slim images lack it, and some packages link their manuals there
        apt="apt-get -qq -o Acquire::Retries=3 -o Acquire::https::CaInfo=$ca"
        $apt update -o APT::Update::Error-Mode=any -o Acquire::Languages=none
        $apt install -y --no-install-recommends -o Dpkg::Options::=--force-unsafe-io "$@"
        rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb
    elif has apk; then
        apk add --no-cache "$@"
    elif has dnf; then
        dnf install -y "$@"
    elif has microdnf; then
        microdnf install -y "$@"
    else
        echo "Cannot install $*: the image has none of apt-get, apk, dnf and microdnf." >&2
        return 1
    fi
}

# install_toolchain PREFIX PACKAGE VERSION [OTHER PACKAGE...], from conda-forge.
install_toolchain() {
    /usr/bin/python3 -m venv /tmp/build/rattler
    /tmp/build/rattler/bin/pip install --quiet --no-compile 'py-rattler>=0.30,<0.31'
    /tmp/build/rattler/bin/python /tmp/build/toolchain.py "$@"
}
