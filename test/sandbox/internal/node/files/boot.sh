#!/usr/bin/env bash
# The node's first process. It prepares the namespaces that it was started in, and runs the daemons.
set -euo pipefail

if (($$ != 1)); then
  echo "This script would change the host. Start a node with: make up NODE=real" >&2
  exit 2
fi

# What the kubelet sets when it starts. No namespace covers these.
host_tunables=(
  kernel/keys/root_maxbytes kernel/keys/root_maxkeys kernel/panic kernel/panic_on_oops
  vm/overcommit_memory vm/panic_on_oom
)

# The node's files get fixed paths, which the daemons' configuration can name. Its disk is memory,
# so nothing is left when it ends.
mount_files() {
  mount -t proc proc /proc
  mount -t tmpfs -o mode=755 tmpfs /run
  mkdir -p /run/node/{config,tools,pki,tunables}
  mount --bind "$NODE_DIR" /run/node/config
  mount --bind "$NODE_TOOLS" /run/node/tools
  mount --bind "$NODE_PKI" /run/node/pki
  cp "$NODE_KUBECONFIG" /run/node/kubeconfig
  mount --bind "$NODE_LOGS" /var/log
  mount -t tmpfs -o mode=755 tmpfs /var/lib
  # The kubelet's mounts must reach containers. They are shared only within the node.
  mount --make-rshared /
}

# Makes the host's cgroups and tunables read-only. Those of the network are the namespace's own.
protect_host() {
  local path tunable
  for path in $(findmnt --submounts --list --noheadings --output TARGET /sys); do
    mount -o remount,bind,ro "$path"
  done
  mount --bind /proc/sys /proc/sys
  mount --bind /proc/sys/net /proc/sys/net
  mount -o remount,bind,ro /proc/sys
  for tunable in "${host_tunables[@]}"; do
    [[ -e /proc/sys/$tunable ]] || continue
    path=/run/node/tunables/${tunable##*/}
    cat "/proc/sys/$tunable" >"$path"
    mount --bind "$path" "/proc/sys/$tunable"
  done
}

# The interface leads nowhere. The default route only gives packets for Services a way to iptables.
start_network() {
  hostname "$NODE_NAME"
  ip link set lo up
  ip link add name node0 up type bridge
  ip address add "$NODE_IP/32" dev node0
  ip route add default dev node0
  echo 1 >/proc/sys/net/ipv4/ip_forward
}

# daemon PROGRAM ARGUMENT...
daemon() { "$@" >>"/var/log/$1.log" 2>&1 & }

start_daemons() {
  local config=/run/node/config tools=/run/node/tools
  PATH=$tools/bin:$tools/debian/usr/bin:$PATH
  install "$config/runc.sh" /run/node/runc
  daemon containerd --config "$config/containerd.toml"
  daemon kube-proxy --config "$config/kube-proxy.yaml"
  daemon coredns -conf "$config/Corefile"
  until [[ -S /run/containerd/containerd.sock ]]; do
    kill -0 %1
    sleep 0.1
  done
  # With a cloud provider, the kubelet keeps the addresses that the sandbox gave the Node.
  daemon kubelet --config "$config/kubelet.yaml" --kubeconfig /run/node/kubeconfig \
    --port "$KUBELET_PORT" --node-ip "$NODE_IP" --cloud-provider external
}

mount_files
protect_host
start_network
start_daemons

wait -n || true
echo "A daemon has exited. The logs in $NODE_LOGS end:" >&2
tail -n 2 /var/log/*.log >&2
exit 1
