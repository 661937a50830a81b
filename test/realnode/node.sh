#!/usr/bin/env bash
# The life of one test node. It is a script, and a process apart from the test,
# so that it can still clean up after a test that was killed.
#
#   node.sh run DIR            hold the node until stdin closes, then remove it
#   node.sh enter DIR CMD...   become CMD, inside the node
#
# DIR/cgroups has a line for each hierarchy: type, mount point, options, and the
# node's cgroup there.
set -euo pipefail
shopt -s extglob
verb=$1 dir=$2
shift 2

# own_cgroup prints this process's cgroup in the v1 hierarchy with these options.
own_cgroup() {
	local controllers path
	while IFS=: read -r _ controllers path; do
		if [[ -n $controllers && ,$1, == *,$controllers,* ]]; then echo "${path%/}"; fi
	done </proc/self/cgroup
}

make_cgroups() {
	local point type options parent cgroup
	while read -r point type options; do
		# On v1 the node stays under the caller's limits. On v2 a cgroup that has
		# processes cannot hand controllers down, so the node goes at the top.
		parent=$point
		if [[ $type == cgroup ]]; then
			parent=$point$(own_cgroup "$options")
			[[ -d $parent ]] || parent=$point
		fi
		cgroup=$parent/${dir##*/}
		echo "$type $point $options $cgroup" >>"$dir/cgroups"
		for cgroup in "$cgroup" "$cgroup/daemons"; do
			mkdir "$cgroup"
			if [[ $type == cgroup && -f $cgroup/cpuset.cpus ]]; then
				cat "$cgroup/../cpuset.cpus" >"$cgroup/cpuset.cpus"
				cat "$cgroup/../cpuset.mems" >"$cgroup/cpuset.mems"
			fi
		done
	done < <(findmnt -rn -R /sys/fs/cgroup -o TARGET,FSTYPE,FS-OPTIONS | grep -E '^\S+ cgroup2? ')
}

join_cgroups() {
	local cgroup
	while read -r _ _ _ cgroup; do echo 0 >"$cgroup$1/cgroup.procs"; done <"$dir/cgroups"
}

remove_node() {
	local cgroup status=0
	while read -r _ _ _ cgroup; do
		# A cgroup stays busy for a moment after its last process has gone.
		for _ in {1..100}; do
			[[ -d $cgroup ]] || break
			find "$cgroup" -depth -type d -delete 2>/dev/null || sleep 0.1
		done
		if [[ -d $cgroup ]]; then
			echo "cannot remove cgroup $cgroup" >&2
			status=1
		fi
	done <"$dir/cgroups"
	rm -rf --one-file-system "$dir" || status=1
	exit $status
}

# mount_cgroups makes the node's cgroup the root of all that the node sees, so
# that whatever a runtime or a kubelet creates lies beneath it.
mount_cgroups() {
	local type point options
	umount -R /sys/fs/cgroup
	grep -q '^cgroup2 /sys/fs/cgroup ' "$dir/cgroups" || mount -t tmpfs tmpfs /sys/fs/cgroup
	while read -r type point options _; do
		mkdir -p "$point"
		# Only the host may name a release agent.
		mount -t "$type" -o "${options/,release_agent=*([^,])/}" "$type" "$point"
		echo 0 >"$point/daemons/cgroup.procs"
	done <"$dir/cgroups"
}

# mask_sysctls shows a kubelet the values that it insists on, and keeps it from
# changing the host's.
mask_sysctls() {
	local setting file
	mkdir "$dir/sysctl"
	for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
		kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
		[[ -e /proc/sys/${setting%=*} ]] || continue
		file=$dir/sysctl/${setting//\//.}
		echo "${setting#*=}" >"$file"
		mount --bind "$file" "/proc/sys/${setting%=*}"
	done
}

case $verb in
run)
	: >"$dir/cgroups"
	trap '' HUP INT PIPE
	trap remove_node EXIT
	make_cgroups
	(
		join_cgroups /daemons
		exec unshare --net --mount --pid --ipc --uts --fork --kill-child bash "$0" boot "$dir"
	)
	;;
boot)
	# A cgroup namespace is rooted where its maker stands. Only this process goes
	# there, and leaves again: on v2 that cgroup must end up empty.
	join_cgroups ""
	exec unshare --cgroup bash "$0" init "$dir"
	;;
init)
	# The host's /proc is still mounted, so this is the process id outside.
	read -r pid _ </proc/self/stat
	echo "$pid" >"$dir/init.pid"
	mount -t proc proc /proc
	mount_cgroups
	mask_sysctls
	mount -t tmpfs tmpfs /run
	for folder in /var/lib /var/log; do
		mkdir -p "$dir$folder"
		mount --bind "$dir$folder" "$folder"
	done
	mount --make-rshared /
	"$dir/bin/busybox" ip link set lo up
	"$dir/bin/busybox" ip address add "$NODE_IP/32" dev lo
	echo "$pid"
	# As process 1, bash reaps orphaned shims while it waits. When it exits, the
	# kernel kills every process of the node, and the mounts go with them.
	cat >/dev/null
	# The kernel cannot kill a process that waits for a frozen disk.
	for disk in "$dir/root" "$dir/spare"; do
		if mountpoint -q "$disk"; then fsfreeze --unfreeze "$disk" 2>/dev/null || true; fi
	done
	;;
enter)
	join_cgroups /daemons
	exec nsenter --target "$(<"$dir/init.pid")" --net --mount --cgroup --ipc --uts -- "$@"
	;;
esac
