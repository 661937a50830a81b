#!/bin/sh
# Stands first on containerd's PATH as runc. While HOLD_DIR has a file named
# after a container, an update of that container waits. A file ID.delay holds the
# seconds that each update takes.
verb=
for argument; do
	[ "$argument" = update ] && verb=update
done
# The last argument is the container's id.
if [ "$verb" = update ] && [ -e "$HOLD_DIR/$argument" ]; then
	: >"$HOLD_DIR/$argument.waiting"
	while [ -e "$HOLD_DIR/$argument" ]; do sleep 0.25; done
fi
if [ "$verb" = update ] && [ -e "$HOLD_DIR/$argument.delay" ]; then
	# If this script is killed, the sleep must not keep the shim's pipes open.
	sleep "$(cat "$HOLD_DIR/$argument.delay")" <&- >/dev/null 2>&1
fi
exec "$REAL_RUNC" "$@"
