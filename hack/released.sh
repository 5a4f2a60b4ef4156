#!/usr/bin/env bash
# Prints a directory that holds the source of the last release, with its programs built in bin/.
# make compat and the upgrade test compare the checkout with it.
set -euo pipefail

# The last release. Change it when a release is made, and at no other time.
release=7c3dfc8c36ce3d09ba5dbc79b40d3fdd32d49076

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cache=${JOBFERRY_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/jobferry}
mkdir -p "$cache"
dir=$(cd "$cache" && pwd)/released-$release

require_commit() {
  git -C "$root" cat-file -e "$release^{commit}" 2>/dev/null && return
  echo "The last release, commit $release, is not in $root." >&2
  if [[ $(git -C "$root" rev-parse --is-shallow-repository 2>/dev/null) == true ]]; then
    echo "This clone is shallow. Run: git fetch --unshallow" >&2
  else
    echo "Use a git clone that has the project's whole history." >&2
  fi
  exit 1
}

# fill TARGET COMMAND gives COMMAND an empty directory, which then becomes TARGET in one step. So
# neither an interrupted run nor one in another checkout leaves half of it.
fill() {
  [[ -d $1 ]] && return
  scratch=$(mktemp -d "$cache/released-partial.XXXXXX")
  trap 'rm -rf "$scratch"' EXIT
  local filled
  filled=$(cd "$scratch" && pwd)/$(basename "$1")
  mkdir "$filled"
  "$2" "$filled"
  # If another run got there first, mv refuses to replace its result.
  mv "$filled" "$(dirname "$1")" 2>/dev/null || [[ -d $1 ]]
  rm -rf "$scratch"
}

extract() {
  require_commit
  git -C "$root" archive "$release" | tar -x -C "$1"
}

# The version lets a test tell these programs from the checkout's.
build() {
  echo "Building the last release into $dir (once)" >&2
  go -C "$dir" build -buildvcs=false -o "$1/" \
    -ldflags "-w -X github.com/jobferry/jobferry/internal/version.release=released" ./cmd/...
}

fill "$dir" extract
fill "$dir/bin" build
echo "$dir"
