#!/bin/sh
# Stands first on containerd's PATH as runc, and holds or delays the commands that
# files in HOLD_DIR name. A file ID is for the updates of one container, and a file
# pods.VERB for that verb in the pods whose names begin with its first line.
verb= id=
for argument; do
	case $argument in
	update | kill | delete) verb=$argument ;;
	????????????????????????????????????????????????????????????????) id=$argument ;;
	esac
done

# If this script is killed, what it waits for must not keep the shim's pipes open.
detached() { "$@" <&- >/dev/null 2>&1; }

if [ "$verb" = update ] && [ -e "$HOLD_DIR/$id" ]; then
	: >"$HOLD_DIR/$id.waiting"
	while [ -e "$HOLD_DIR/$id" ]; do sleep 0.25; done
fi
if [ "$verb" = update ] && [ -e "$HOLD_DIR/$id.delay" ]; then
	detached sleep "$(cat "$HOLD_DIR/$id.delay")"
fi

# The file's second line is a delay in seconds. It is locked for as long as a hold lasts.
fault=$HOLD_DIR/pods.$verb
if [ -e "$fault" ] && { read -r prefix && read -r delay; } <"$fault" &&
	grep -qs "\"io.kubernetes.cri.sandbox-name\":\"$prefix" "/run/containerd/io.containerd.runtime.v2.task/k8s.io/$id/config.json"; then
	detached flock --shared "$fault" sleep "$delay"
fi
exec "$REAL_RUNC" "$@"
