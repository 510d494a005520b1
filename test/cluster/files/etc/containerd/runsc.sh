#!/bin/sh
# On this kernel, this version takes a pod's network namespace for the node's, and refuses to set up its own stack there.
exec runsc --network=host "$@"
