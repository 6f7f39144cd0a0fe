#!/bin/bash
# The first process of part nfs's guest. The guest is the server and the frontend, and `on-node CMD...` runs on the node.
set -eu
export PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs dev /dev
mount --mkdir -t devpts devpts /dev/pts
mount --mkdir -t tmpfs tmpfs /dev/shm
ln -s /proc/self/fd /dev/fd
ln -s fd/0 /dev/stdin
ln -s fd/1 /dev/stdout
ln -s fd/2 /dev/stderr
mount -t tmpfs -o mode=755 tmpfs /run
mount -t tmpfs tmpfs /var/lib/nfs
mount -t 9p tmp /tmp
mount /dev/vda /srv
mkdir -p /run/{sshd,munge,slurmd} /srv/slurmctld /var/lib/nfs/v4recovery
install -d -o sweeper -g sweeper /srv/home/sweeper

# The node has a network and a name of its own. Otherwise the server would take both mounts for one client, and
# would not recall the delegations of one when the other writes.
hostname frontend
unshare --mount --net --uts sh -c 'hostname node; echo $$ >/run/node.pid; exec sleep infinity' &
until [ -s /run/node.pid ]; do sleep 0.1; done
node=$(</run/node.pid)
install /dev/stdin /usr/local/sbin/on-node <<END
#!/bin/sh
exec nsenter --target $node --mount --net --uts -- "\$@"
END
ip -batch - <<END
link set lo up
link set eth0 up
address add 10.0.2.15/24 dev eth0
link add node up type veth peer name eth0 netns $node
address add 10.231.0.1/24 dev node
END
on-node ip -batch - <<END
link set lo up
link set eth0 up
address add 10.231.0.2/24 dev eth0
END

mount -t nfsd nfsd /proc/fs/nfsd
touch /var/lib/nfs/etab
exportfs -i -o rw,no_subtree_check,fsid=0 10.231.0.0/24:/srv/home
rpc.mountd --no-nfs-version 3
rpc.nfsd --no-nfs-version 3 --grace-time 10 8
mount -t nfs -o nosharecache frontend:/ /home
on-node mount -t nfs -o nosharecache frontend:/ /home

chown munge /run/munge
setpriv --reuid munge --regid munge --clear-groups munged --force
slurmctld
on-node slurmd
/usr/sbin/sshd -D -e &
until [[ $(sinfo -h -o %T) =~ ^(idle|mixed|allocated)$ ]]; do sleep 1; done
echo 'the guest is ready'
# It must reap orphans, which bash does while it waits.
wait
