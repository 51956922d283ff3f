#!/bin/sh
# Behind a proxy, this version of Node.js warns at every start, which fails tests that read stderr.
NODE_OPTIONS="--disable-warning=UNDICI-EHPA ${NODE_OPTIONS:-}" exec /opt/node/bin/node "$@"
