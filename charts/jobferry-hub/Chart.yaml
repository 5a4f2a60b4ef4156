apiVersion: v2
name: jobferry-hub
description: The hub of jobferry, which queues the Jobs and JobSets of kcp workspaces and places them on clusters
type: application
# make dist replaces both versions with the release's.
version: 0.0.0
appVersion: devel
kubeVersion: ">=1.24.0-0"
