#!/bin/sh
# Stands first on containerd's PATH as runc. While HOLD_DIR has a file named
# after a container, an update of that container waits.
verb=
for argument; do
	[ "$argument" = update ] && verb=update
done
# The last argument is the container's id.
if [ "$verb" = update ] && [ -e "$HOLD_DIR/$argument" ]; then
	: >"$HOLD_DIR/$argument.waiting"
	while [ -e "$HOLD_DIR/$argument" ]; do sleep 0.1; done
fi
exec "$REAL_RUNC" "$@"
