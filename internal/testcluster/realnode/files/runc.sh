#!/bin/sh
# runc for a user namespace with one group: containerd gives /dev/pts to group 5, which does not exist here.
bundle=$(printf '%s\n' "$@" | sed -n '/^--bundle$/{n;p;}')
if [ -n "$bundle" ]; then
	sed -i 's/,"gid=5"//' "$bundle/config.json"
fi
exec runc "$@"
