#!/usr/bin/env bash
# Fails if make generate changes anything. Uncommitted edits do not count as changes.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

checksums() { find apis config docs -type f -exec cksum {} + | sort -k 3; }

before=$(checksums)
make --no-print-directory generate
if ! changed=$(diff <(echo "$before") <(checksums)); then
  echo "These generated files were out of date. They are current now; commit them:" >&2
  awk '/^[<>]/ { print "  " $4 }' <<<"$changed" | sort -u >&2
  exit 1
fi
