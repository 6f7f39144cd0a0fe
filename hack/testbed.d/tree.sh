# shellcheck shell=bash
# Debian trees to run daemons in. The tree of DIR is DIR/root, which shows only inside the sandbox.

# One tree serves slurm, htcondor, hosts and node, since each further one would add a minute to a cold start.
install_trixie() {
  cached trixie debian_tree trixie openssh-server procps python3 slurmctld slurmd slurm-client munge condor \
    tcsh busybox-static containerd runc containernetworking-plugins iproute2 python3-venv tcc libc6-dev parallel
}

# make_dev DIR: the harmless devices, and so none of the host's disks, consoles, watchdogs or KVM.
make_dev() {
  mount -t tmpfs -o size=1m,mode=755 tmpfs "$1"
  cp -a /dev/{null,zero,full,random,urandom,tty,fd,stdin,stdout,stderr} "$1"
  mkdir "$1"/{pts,shm}
  mount -t devpts -o newinstance,ptmxmode=666 devpts "$1/pts"
  ln -s pts/ptmx "$1/ptmx"
  mount -t tmpfs -o size=512m tmpfs "$1/shm"
}

# add_device DIR DEVICE: the tree gets one more of the host's devices.
add_device() { sandboxed cp -a --parents "$2" "$1/root"; }

# mount_tree DIR [LAYER] CACHED: changes go to a layer in memory, so the cached tree serves any number of instances.
mount_tree() {
  local dir=$1 lower=$CACHE/$2${3:+:$CACHE/$3}
  mkdir -p "$dir"/{root,layer}
  sandboxed mount -t tmpfs -o size=2g tmpfs "$dir/layer"
  sandboxed mkdir "$dir"/layer/{upper,work}
  sandboxed mount -t overlay overlay -o "lowerdir=$lower,upperdir=$dir/layer/upper,workdir=$dir/layer/work" "$dir/root"
  share "$dir" /proc /tmp /var/tmp
  sandboxed bash -ec "$(declare -f make_dev); make_dev '$dir/root/dev'"
  in_tree "$dir" mkdir -p /run/sshd
  in_tree "$dir" sed -i 's/^hosts:.*/hosts: files/' /etc/nsswitch.conf
  put "$dir" /etc/resolv.conf </dev/null
  put "$dir" /etc/hosts <<<"127.0.0.1 localhost $(hostname)"
}

# bind_into DIR SOURCE TARGET
bind_into() {
  sandboxed mkdir -p "$2" "$1/root$3"
  sandboxed mount --rbind "$2" "$1/root$3"
}

# share DIR PATH...: the tree sees these directories where the host has them.
share() {
  local path
  for path in "${@:2}"; do bind_into "$1" "$path" "$path"; done
}

in_tree() { sandboxed chroot "$1/root" "${@:2}"; }

# put DIR PATH [MODE]: writes standard input to a file of the tree.
put() { in_tree "$1" install -D -m "${3:-644}" /dev/stdin "$2"; }

# add_host_names DIR NAME...
add_host_names() { in_tree "$1" sed -i "1s/\$/ ${*:2}/" /etc/hosts; }

# add_user DIR NAME UID USERADD_OPTION...
# A password of * is unusable but not locked; sshd without PAM refuses a locked account.
add_user() { in_tree "$1" useradd -u "$3" -s /bin/bash -p '*' "${@:4}" "$2"; }
add_sweeper() { add_user "$1" sweeper 1000 "${@:2}"; }
