#!/bin/sh
# Usage: enclose.sh LAB STATE COMMAND...
# Runs as process 1 of new namespaces. It gives them a root and a network of their own, and runs COMMAND.
# Of the machine, that root shows /usr and LAB (read-only), STATE, and six harmless devices.
set -eu
[ $$ -eq 1 ] || {
	echo "enclose.sh only runs in namespaces of its own: use make test-node" >&2
	exit 1
}
lab=$1 state=$2
shift 2

mkdir "$state/root" "$state/log"
mount -t tmpfs -o mode=755 tmpfs "$state/root"
cd "$state/root"
mkdir -p dev/pts dev/shm etc lab machine proc run state sys tmp usr var/lib var/log
for folder in bin lib lib64 sbin; do
	ln -s "usr/$folder" "$folder"
done
ln -s /run var/run
ln -s /proc/self/fd dev/fd
ln -s /dev/null dev/kmsg # The kubelet does not start without it.

mount -o bind,ro /usr usr
mount -o bind,ro "$lab" lab
mount -o bind "$state" state
mount -t tmpfs tmpfs var/lib
mount -t proc proc proc
mount -t sysfs sysfs sys
mount -t cgroup2 -o ro cgroup2 sys/fs/cgroup # Read-only, so nothing can make a cgroup or move a process.
for device in full null random tty urandom zero; do
	: >"dev/$device"
	mount -o bind "/dev/$device" "dev/$device"
done

pivot_root . machine
cd /
umount --lazy /machine
mount --make-rshared /
hostname node

# The bridge is the only link, and the only routes are to pods and Services.
# Its address is fixed, since it would otherwise change as pods come and go.
ip -batch - <<END
link set lo up
link add pods address 02:00:00:00:00:01 type bridge
address add 10.244.0.1/24 dev pods
link set pods up
route add 10.96.0.0/24 dev pods
END

# No exec: this shell reaps orphans, and its exit ends every process in here.
"$@" &
wait $!
