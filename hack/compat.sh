#!/usr/bin/env bash
# Fails if the Go API, the commands and flags of the programs in bin/, or the CRDs are no longer
# compatible with the last release.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

released=$(hack/released.sh)
# -n builds the pinned apidiff into Go's cache, and prints its path.
apidiff=$(go -C hack/compat/apidiff tool -n apidiff)
go run ./hack/compat "$apidiff" "$released" .
