#!/usr/bin/env bash
# Regenerates the deep copies under apis/ and the CRDs under config/crds/.
set -euo pipefail

cd "$(dirname "${BASH_SOURCE[0]}")/.."
hack/install-tools.sh controller-gen

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

bin/controller-gen object crd paths=./apis/... output:crd:dir="$scratch/ours"
# Without its descriptions, Workload is a third of the size.
bin/controller-gen crd:maxDescLen=0,generateEmbeddedObjectMeta=true \
  paths=sigs.k8s.io/kueue/apis/kueue/v1beta2 output:crd:dir="$scratch/kueue"

rm -rf config/crds/{compute,exported}
mkdir config/crds/{compute,exported}
mv "$scratch"/ours/workload.kcp.io_{execrequests,logrequests,statusrequests}.yaml config/crds/exported/
cp "$scratch"/ours/*.yaml \
  "$scratch"/kueue/kueue.x-k8s.io_{clusterqueues,cohorts,resourceflavors,topologies,workloadpriorityclasses}.yaml \
  config/crds/compute/
cp "$scratch"/kueue/kueue.x-k8s.io_{localqueues,workloads}.yaml config/crds/exported/
