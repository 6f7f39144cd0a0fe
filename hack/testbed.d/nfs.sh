# shellcheck shell=bash
# Part nfs: an emulated guest with the kernel's NFS server and two of its clients: a frontend, behind an sshd on
# 127.0.0.1:2231, and a Slurm node of eight CPUs. Its root is a tree, which it mounts by 9P, as it does the host's /tmp.

NFS=$STATE/nfs

# nfs_initramfs DIR: runs in the tree. It holds every module that the guest needs.
nfs_initramfs() {
  local version module
  version=$(ls /usr/lib/modules)
  mkdir -p "$1"/{root,"lib/modules/$version"}
  cd "$1" || exit
  for module in virtio_blk failover net_failover virtio_net veth netfs 9p 9pnet 9pnet_virtio crc16 crc32c_generic mbcache \
    jbd2 ext4 sunrpc auth_rpcgss grace lockd nfs_acl nfsd nfs dns_resolver nfsv3 nfsv4; do
    find /usr/lib/modules -name "$module.ko.xz" -exec busybox xzcat {} + >"lib/modules/$version/$module.ko"
  done
  find lib -empty -delete
  busybox depmod -b . "$version"
  cp /usr/bin/busybox .
  install /dev/stdin init <<END
#!/busybox sh
/busybox modprobe -a $(basename -s .ko lib/modules/*/*.ko | xargs)
/busybox mount -t 9p -o cache=loose root /root
exec /busybox switch_root /root /usr/local/sbin/nfs-boot
END
  find . | busybox cpio -o -H newc >/boot/initrd
}

configure_nfs_slurm() {
  put "$NFS" /etc/slurm/slurm.conf <<END
ClusterName=nfs
SlurmctldHost=frontend
SlurmUser=root
StateSaveLocation=/srv/slurmctld
SlurmdSpoolDir=/run/slurmd
SlurmctldLogFile=/run/slurmctld.log
SlurmdLogFile=/run/slurmd.log
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=100
KillWait=15
MessageTimeout=60
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1,bf_interval=5
SlurmdParameters=config_overrides
ReturnToService=2
NodeName=node CPUs=8 RealMemory=16000
PartitionName=main Nodes=ALL Default=YES
END
  put "$NFS" /etc/slurm/cgroup.conf <<<CgroupPlugin=disabled
  in_tree "$NFS" runuser -u munge -- mungekey --create --force
}

make_nfs() {
  mount_tree "$NFS" nfs trixie
  share "$NFS" "$NFS/ssh"
  add_sweeper "$NFS" -d /home/sweeper
  in_tree "$NFS" sed -i -e "\$a 10.231.0.1 frontend" -e "\$a 10.231.0.2 node" /etc/hosts
  make_ssh_keys nfs 2231 127.0.0.1
  sshd_config nfs 0.0.0.0:22 sweeper root | sed "s|$NFS/ssh|/etc/ssh|" | put "$NFS" /etc/ssh/sshd_config
  in_tree "$NFS" cp "$NFS"/ssh/{host_key,client_key.pub} /etc/ssh
  put "$NFS" /usr/local/sbin/nfs-boot 755 <"$CHECKOUT/hack/testbed.d/nfs-boot.sh"
  configure_nfs_slurm
  quietly "making the guest's initramfs" in_tree "$NFS" bash -ec "$(declare -f nfs_initramfs); nfs_initramfs /boot/initramfs"
  quietly "making the guest's disk" in_tree "$NFS" mkfs.ext4 -q /boot/disk 1G
  install /dev/stdin "$STATE/bin/at-nfs" <<END
#!/bin/bash
exec nsenter --target $(sandbox_pid) --net -- ssh -F none -o BatchMode=yes -o UserKnownHostsFile=$NFS/ssh/known_hosts \\
  -i $NFS/ssh/client_key -p 2231 root@127.0.0.1 "\${*@Q}"
END
}

# The guest's root is the tree without what is mounted in it. With restrict=on the guest can open no connection.
start_nfs_guest() {
  local line
  line=$(guest_boot_line "$(tsc_khz)" | cut -d' ' -f4-)
  daemon nfs-guest unshare --mount sh -ec "mount --bind '$NFS/root' '$NFS/root/mnt'; exec chroot '$NFS/root' sh -c \"\$0\"" \
    "exec qemu-system-x86_64 -accel tcg -smp 2 -m 1G -nodefaults -display none -serial stdio -no-reboot \
      -nic user,model=virtio-net-pci,restrict=on,ipv6=off,hostfwd=tcp:127.0.0.1:2231-:22 \
      -virtfs local,path=/mnt,mount_tag=root,security_model=passthrough,multidevs=remap \
      -virtfs local,path=/tmp,mount_tag=tmp,security_model=passthrough,multidevs=remap \
      -drive file=/boot/disk,format=raw,if=virtio,cache=unsafe \
      -kernel /boot/vmlinuz-* -initrd /boot/initrd -append '$line panic=-1'"
}

nfs_guest_ready() { grep -q 'the guest is ready' "$STATE/log/nfs-guest.log" || ended nfs-guest; }

obstacle_nfs() { [ "$(uname -m)" = x86_64 ] || echo "its guest can be built only on x86_64"; }

up_nfs() {
  install_trixie
  # The kernel for clouds is smaller, but lacks 9P.
  cached nfs debian_layer qemu-system-x86 linux-image-amd64 nfs-kernel-server e2fsprogs
  say "starting the NFS guest"
  [ -d "$NFS" ] || make_nfs
  running nfs-guest || : >"$STATE/log/nfs-guest.log"
  start_nfs_guest
  await 600 nfs_guest_ready
  running nfs-guest || die "the guest did not boot; see $STATE/log/nfs-guest.log"
}

pool_nfs() {
  ssh_pool nfs <<END
slurm: {}
ssh: {host: 127.0.0.1, port: 2231, user: sweeper, secretRef: {name: nfs-ssh}}
limits: {cpu: 8, cpuPerJob: 8}
END
}
