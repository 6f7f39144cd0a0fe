# shellcheck shell=bash
# Sites that are reached by ssh. The site NAME keeps its files in $STATE/NAME, and its user is "sweeper".

# make_ssh_keys SITE PORT ADDRESS...
make_ssh_keys() {
  local ssh=$STATE/$1/ssh address
  mkdir -p "$ssh"
  ssh-keygen -q -t ed25519 -N '' -C testbed -f "$ssh/host_key"
  ssh-keygen -q -t ed25519 -N '' -C testbed -f "$ssh/client_key"
  for address in "${@:3}"; do echo "[$address]:$2 $(cut -d' ' -f1,2 "$ssh/host_key.pub")"; done >"$ssh/known_hosts"
}

# sshd_config SITE ADDRESS:PORT USER...
sshd_config() {
  local ssh=$STATE/$1/ssh
  printf '%s\n' "ListenAddress $2" "HostKey $ssh/host_key" 'PidFile none' "AuthorizedKeysFile $ssh/client_key.pub" \
    'StrictModes no' 'UsePAM no' 'PasswordAuthentication no' 'KbdInteractiveAuthentication no' "AllowUsers ${*:3}"
}

# script NAME LINE: a command on the PATH of `exec`, which runs LINE with its own arguments added.
# One that exists is left alone, since a test may be running it.
script() { [ -e "$STATE/bin/$1" ] || printf '#!/bin/sh\nexec %s "$@"\n' "$2" | install /dev/stdin "$STATE/bin/$1"; }

# make_frontend SITE CACHED PORT [BELOW]: a tree with the user and an sshd, and at-SITE to run any command there as root.
# With BELOW, CACHED is a layer over that tree.
make_frontend() {
  local site=$1 dir=$STATE/$1
  mount_tree "$dir" "$2" "${4:-}"
  share "$dir" "$dir/home" "$dir/ssh"
  add_sweeper "$dir" -m -d "$dir/home/sweeper"
  make_ssh_keys "$site" "$3" 127.0.0.1
  sshd_config "$site" "127.0.0.1:$3" sweeper >"$dir/ssh/sshd_config"
  script "at-$site" "nsenter --target $(sandbox_pid) --net --mount --ipc --pid -- env -i PATH=$SYSTEM_PATH chroot $dir/root"
}

# wrap_commands SITE COMMAND...: each runs on the frontend as its user.
wrap_commands() {
  local home=$STATE/$1/home/sweeper command
  for command in "${@:2}"; do
    script "$command" "$STATE/bin/at-$1 runuser -u sweeper -- env -C $home PWD=$home $command"
  done
}

# start_frontend SITE PORT
start_frontend() {
  daemon "$1-sshd" chroot "$STATE/$1/root" /usr/sbin/sshd -D -e -f "$STATE/$1/ssh/sshd_config"
  await 60 listening "$2"
}

# ssh_secret SITE
ssh_secret() {
  local ssh=$STATE/$1/ssh
  [ -f "$ssh/known_hosts" ] || die "part $1 is not up; run: hack/testbed up $1"
  cat <<END
apiVersion: v1
kind: Secret
metadata: {name: $1-ssh}
type: kubernetes.io/ssh-auth
data:
  ssh-privatekey: $(base64 -w0 "$ssh/client_key")
  known_hosts: $(base64 -w0 "$ssh/known_hosts")
---
END
}

# ssh_pool SITE: prints the site's Secret and its BackendPool, whose spec begins with standard input.
ssh_pool() {
  ssh_secret "$1"
  backend_pool "$1"
}

# backend_pool NAME
backend_pool() {
  cat <<END
apiVersion: sweepgrid.dev/v1alpha1
kind: BackendPool
metadata: {name: $1}
spec:
$(sed 's/^/  /')
  pollInterval: 2s
END
}
