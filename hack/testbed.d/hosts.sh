# shellcheck shell=bash
# Part hosts: two machines with Apptainer and no scheduler, each behind an sshd on port 2225.

HOSTS=$STATE/hosts
host_address() { echo "127.0.0.1${1#host}"; }

# Login shells that get in the way of a command sent by ssh, as real ones do.
add_awkward_users() {
  add_user "$1" cshuser 1001 -m -s /usr/bin/tcsh
  echo 'echo Welcome to tcsh' >"$1/home/cshuser/.cshrc"
  add_user "$1" chatty 1002 -m
  echo 'printf "Welcome, chatty"; printf "You have mail" >&2' >"$1/home/chatty/.bashrc"
}

# /dev/fuse may be closed to users, so Apptainer unpacks an image for each run and mounts none.
# A run that is killed leaves its copy behind, which is why that is not made in the host's /tmp.
add_apptainer() {
  share "$1" "$CACHE/apptainer"
  sandboxed cp "$HOSTS/busybox.sif" "$1/root$HOSTS/"
  in_tree "$1" install -d -m 1777 /var/cache/apptainer
  put "$1" /usr/bin/apptainer 755 <<END
#!/bin/sh
export PATH="\$PATH:$CACHE/apptainer/bin" APPTAINER_UNSQUASH=1 APPTAINER_TMPDIR=/var/cache/apptainer
exec $CACHE/apptainer/bin/apptainer "\$@"
END
}

make_host() {
  local name=$1 dir=$HOSTS/$1
  mount_tree "$dir" trixie
  add_host_names "$dir" "$name"
  share "$dir" "$HOSTS/ssh"
  bind_into "$dir" "$dir/home" /home
  add_sweeper "$dir" -m
  add_awkward_users "$dir"
  in_tree "$dir" mkdir /small
  sandboxed mount -t tmpfs -o size=10m,mode=1777 tmpfs "$dir/root/small"
  add_apptainer "$dir"
  sshd_config hosts "$(host_address "$name"):2225" sweeper cshuser chatty | put "$dir" /etc/ssh/sshd_config
  add_at_command "$name"
}

make_hosts() {
  make_ssh_keys hosts 2225 "$(host_address host1)" "$(host_address host2)"
  busybox_root "$HOSTS/busybox"
  quietly "making an image for Apptainer" sandboxed HOME="$STATE/home" PATH="$CACHE/apptainer/bin:$SYSTEM_PATH" \
    apptainer build "$HOSTS/busybox.sif" "$HOSTS/busybox"
  image_archive "$HOSTS/busybox" localhost/busybox:1 '["sh"]' >"$HOSTS/busybox.tar"
  make_host host1
  make_host host2
}

up_hosts() {
  local name
  install_trixie
  cached apptainer conda_packages apptainer
  say "starting the hosts"
  [ -d "$HOSTS" ] || make_hosts
  for name in host1 host2; do
    boot "$name" "$HOSTS/$name" "$name" sleep infinity
    daemon_on "$name" "$name-sshd" /usr/sbin/sshd -D -e
    await 60 listening "$(host_address "$name"):2225"
  done
}

pool_hosts() {
  ssh_pool hosts <<END
hosts: {names: [$(host_address host1), $(host_address host2)]}
ssh: {port: 2225, user: sweeper, secretRef: {name: hosts-ssh}}
limits: {cpu: 8, cpuPerJob: 4}
END
}
