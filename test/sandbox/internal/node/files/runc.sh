#!/bin/sh
# In this mode runc goes on when it cannot make a cgroup, and the node's are read-only.
exec /run/node/tools/debian/usr/sbin/runc --rootless=true "$@"
