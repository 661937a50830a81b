#!/bin/sh
# Stands in for the CNI plugin, and waits while the file pods.cni in HOLD_DIR is
# locked, for the pods whose names begin with its first line.
fault=$HOLD_DIR/pods.cni
if [ -e "$fault" ] && read -r prefix <"$fault"; then
	case $CNI_ARGS in
	*K8S_POD_NAME="$prefix"*)
		flock --shared "$fault" true <&- >/dev/null 2>&1
		;;
	esac
fi
exec "$HOLD_DIR/ptp" "$@"
