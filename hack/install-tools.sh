#!/usr/bin/env bash
# Installs pinned tools into the user's cache directory and links them into bin/.
#
# Usage: hack/install-tools.sh TOOL...
#
# TOOL is a directory under hack/tools, whose go.mod pins the version, or else comes from
# conda-forge, with micromamba: helm, postgresql, ray, stern, or kubernetes-<version> for an older API server.
# The tool node is the programs of a real node, from conda-forge and Debian. The tool chromium is the one on PATH, or Debian's.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cache=${JOBFERRY_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/jobferry}
bin=$root/bin

# conda-forge's build takes seconds to install; building Kubernetes takes a quarter of an hour.
conda_kubernetes=1.34.3
conda_helm=4.2.0
conda_coredns=1.8.4
conda_ray=2.54.0
conda_postgresql=18.6
conda_stern=1.34.0

# pinned_version TOOL MODULE
pinned_version() {
  awk -v module="$2" '$1 == "require" { $1 = ""; $0 = $0 } $1 == module && $2 != "=>" { print $2; exit }' \
    "$root/hack/tools/$1/go.mod"
}

# version_flags VERSION prints the linker flags without which a Kubernetes binary reports v0.0.0.
version_flags() {
  local major minor package
  IFS=. read -r major minor _ <<<"${1#v}"
  for package in k8s.io/client-go/pkg/version k8s.io/component-base/version; do
    printf -- '-X %s ' "$package.gitVersion=$1" "$package.gitMajor=$major" "$package.gitMinor=$minor"
  done
}

# once DIR WHAT COMMAND... runs COMMAND unless it has filled DIR before, and shows that it is alive.
once() {
  local dir=$1 what=$2 started=$SECONDS ticks=0
  shift 2
  [[ -e $dir/.complete ]] && return 0
  echo "Installing $what into $dir" >&2
  rm -rf "$dir"
  mkdir -p "$cache"
  "$@" >"$dir.log" 2>&1 &
  local installer=$!
  # A background command ignores Ctrl-C.
  trap 'kill "$installer" 2>/dev/null; exit 130' INT TERM
  while kill -0 "$installer" 2>/dev/null; do
    sleep 1
    ((++ticks % 30)) || echo "  still installing $what, $((SECONDS - started))s so far" >&2
  done
  trap - INT TERM
  if ! wait "$installer"; then
    tail -n 20 "$dir.log" >&2
    echo "Could not install $what. The whole log is $dir.log" >&2
    return 1
  fi
  rm "$dir.log"
  touch "$dir/.complete"
}

# from_source TOOL MODULE MINUTES [LDFLAGS] builds the tool directives of hack/tools/TOOL.
from_source() {
  local version sum
  version=$(pinned_version "$1" "$2")
  # The sum tells apart checkouts that build different programs of one version.
  sum=$(cksum <"$root/hack/tools/$1/go.mod")
  local dir=$cache/$1-$version-${sum%% *}
  once "$dir" "$1 $version (about $3 min on 2 cores, once)" \
    go -C "$root/hack/tools/$1" build -ldflags "-s -w ${4:-}" -o "$dir/bin/" tool || exit
  installed=$dir/bin
}

# from_conda NAME VERSION PACKAGE... fails without micromamba, or if this platform lacks the package.
from_conda() {
  command -v micromamba >/dev/null || return
  local name=$1 version=$2
  shift 2
  local dir=$cache/conda-$name-$version
  once "$dir" "$name $version" \
    micromamba create --yes --quiet --prefix "$dir" --override-channels --channel conda-forge "${@/%/=$version}" || return
  installed=$dir/bin
}

# link PROGRAM [NAME] links a program of the tool just installed into bin/.
link() { ln -sfn "$installed/$1" "$bin/${2:-$1}"; }

# conda_or_own PROGRAM PACKAGE VERSION links the pinned program, or else the user's own.
conda_or_own() {
  local own
  if from_conda "$2" "$3" "$2"; then
    link "$1"
  elif own=$(command -v "$1"); then
    [[ $own -ef $bin/$1 ]] || ln -sfn "$own" "$bin/$1"
  else
    echo "Leaving out $1: put it, or micromamba, on PATH. The tests that use it will be skipped." >&2
  fi
}

# fill_node DIR unpacks Debian's packages and does not install them: that would start a containerd
# on the host, and replace Docker's.
fill_node() {
  micromamba create --yes --quiet --prefix "$1" --override-channels --channel conda-forge \
    "kubernetes-node=$conda_kubernetes" "coredns=$conda_coredns" || return
  mkdir "$1/debian" && cd "$1/debian" || return
  apt-get update
  apt-get download containerd runc containernetworking-plugins busybox-static || return
  local package
  for package in *.deb; do
    dpkg-deb --extract "$package" . || return
    rm "$package"
  done
  # It is in bin/ or in usr/bin/, by Debian's release.
  cp "$(find . -type f -path '*/bin/busybox')" "$1/bin/"
}

install_node() {
  if ! command -v apt-get >/dev/null || ! command -v micromamba >/dev/null || ((EUID != 0)); then
    echo "A real node needs Debian or a system like it, root, and micromamba on PATH. The simulated nodes need none of these." >&2
    exit 1
  fi
  if ! PATH=/usr/sbin:/usr/bin:/sbin:/bin type iptables ip >/dev/null 2>&1; then
    echo "Installing iptables and iproute2 with apt-get" >&2
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends --no-remove iptables iproute2 >/dev/null
  fi
  local dir=$cache/node-$conda_kubernetes-$conda_coredns
  once "$dir" "a real node's programs" fill_node "$dir"
  ln -sfn "$dir" "$bin/node-tools"
}

# install_chromium links the user's own. Only for root on Debian does it install one.
install_chromium() {
  local own
  find_own() { own=$(type -P chromium chromium-browser google-chrome | head -n 1) || [[ -n $own ]]; }
  if ! find_own && ((EUID == 0)) && command -v apt-get >/dev/null; then
    echo "Installing Chromium with apt-get" >&2
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends --no-remove chromium fonts-dejavu-core >/dev/null
  fi
  if find_own; then
    [[ $own -ef $bin/chromium ]] || ln -sfn "$own" "$bin/chromium"
  else
    echo "Leaving out Chromium: put it on PATH. The tests that use it will be skipped." >&2
  fi
}

install_postgresql() {
  local cache=$cache
  # PostgreSQL does not run as root, so root's tests run it as nobody, who cannot enter root's home.
  ((EUID != 0)) || cache=/var/cache/jobferry
  if from_conda postgresql "$conda_postgresql" postgresql; then
    ln -sfn "$installed" "$bin/postgresql"
  else
    echo "Leaving out PostgreSQL: it comes from conda-forge, with micromamba on PATH. The tests that use it will be skipped." >&2
  fi
}

install() {
  case $1 in
  kcp)
    from_source kcp github.com/kcp-dev/kcp 7 \
      "$(version_flags "$(pinned_version kcp k8s.io/kubernetes)+kcp-$(pinned_version kcp github.com/kcp-dev/kcp)")"
    for program in kcp kcp-front-proxy cache-server; do link "$program"; done
    ;;
  etcd) from_source etcd go.etcd.io/etcd/server/v3 1; link server etcd ;;
  jobset) from_source jobset sigs.k8s.io/jobset 4; link jobset ;;
  kwok) from_source kwok sigs.k8s.io/kwok 3; link kwok ;;
  kueue) from_source kueue sigs.k8s.io/kueue 8; link kueue ;;
  kuberay) from_source kuberay github.com/ray-project/kuberay/ray-operator 4; link ray-operator kuberay ;;
  training-operator) from_source training-operator github.com/kubeflow/training-operator 4; link training-operator.v1 training-operator ;;
  mpi-operator) from_source mpi-operator github.com/kubeflow/mpi-operator 3; link mpi-operator ;;
  controller-gen) from_source controller-gen sigs.k8s.io/controller-tools 1; link controller-gen ;;
  golangci-lint)
    from_conda golangci-lint "$(pinned_version golangci-lint github.com/golangci/golangci-lint/v2 | tr -d v)" golangci-lint ||
      from_source golangci-lint github.com/golangci/golangci-lint/v2 4
    link golangci-lint
    ;;
  node) install_node ;;
  ray)
    from_conda ray "$conda_ray" ray-default || { echo "Ray comes from conda-forge, with micromamba on PATH." >&2; exit 1; }
    ln -sfn "${installed%/bin}" "$bin/ray"
    ;;
  postgresql) install_postgresql ;;
  chromium) install_chromium ;;
  helm) conda_or_own helm kubernetes-helm "$conda_helm" ;;
  stern) conda_or_own stern stern "$conda_stern" ;;
  kubernetes)
    from_conda kubernetes "$conda_kubernetes" kubernetes-server kubernetes-client ||
      from_source kubernetes k8s.io/kubernetes 13 "$(version_flags "$(pinned_version kubernetes k8s.io/kubernetes)")"
    for program in kube-apiserver kube-controller-manager kube-scheduler kubectl; do link "$program"; done
    ;;
  kubernetes-*)
    if from_conda kubernetes "${1#kubernetes-}" kubernetes-server; then
      ln -sfn "$installed" "$bin/${1%.*}"
    else
      echo "Leaving out $1: it comes from conda-forge, with micromamba on PATH. The tests that use it will be skipped." >&2
    fi
    ;;
  *)
    echo "Unknown tool $1. Choose from: $(cd "$root/hack/tools" && echo *) chromium helm node postgresql ray kubernetes-<version>" >&2
    exit 2
    ;;
  esac
}

mkdir -p "$bin"
for tool in "$@"; do install "$tool"; done
