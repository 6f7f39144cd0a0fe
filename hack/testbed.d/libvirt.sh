# shellcheck shell=bash
# Part libvirt: a hypervisor behind an sshd on 127.0.0.1:2228, whose guests run under software emulation on an isolated
# network, and an HTCondor frontend for them, the site libvirt-front, behind an sshd on 127.0.0.1:2229.

# shellcheck source=hack/testbed.d/libvirt-image.sh
. "$CHECKOUT/hack/testbed.d/libvirt-image.sh"

HYPERVISOR=$STATE/libvirt
GUEST_NET=10.228.0

make_hypervisor() {
  local dir=$HYPERVISOR images=/var/lib/libvirt/images
  mount_tree "$dir" libvirt
  add_host_names "$dir" hypervisor
  share "$dir" "$dir/ssh"
  in_tree "$dir" groupadd -f libvirt
  add_sweeper "$dir" -m -G libvirt
  add_user "$dir" cshuser 1001 -m -G libvirt -s /usr/bin/tcsh
  echo 'echo -n Welcome to tcsh' | put "$dir" /home/cshuser/.cshrc
  make_ssh_keys libvirt 2228 127.0.0.1
  sshd_config libvirt 127.0.0.1:2228 sweeper cshuser | put "$dir" /etc/ssh/sshd_config
  bind_into "$dir" "$dir/images" "$images"
  touch "$dir/images/base.qcow2"
  sandboxed mount --bind -o ro "$CACHE/libvirt-image/base.qcow2" "$dir/root$images/base.qcow2"
  add_device "$dir" /dev/net/tun
  in_tree "$dir" rm /usr/bin/qemu-system-i386
  put "$dir" /etc/libvirt/libvirtd.conf <<END
unix_sock_group = "libvirt"
unix_sock_rw_perms = "0770"
auth_unix_rw = "none"
auth_unix_ro = "none"
END
  put "$dir" /etc/libvirt/qemu.conf <<END
# libvirt would otherwise make cgroups on the host.
cgroup_controllers = []
namespaces = []
security_driver = "none"
remember_owner = 0
stdio_handler = "file"
END
  put "$dir" /etc/libvirt/network.conf <<<'firewall_backend = "nftables"'
  put "$dir" /etc/libvirt/storage/default.xml <<<"<pool type='dir'><name>default</name><target><path>$images</path></target></pool>"
  # Guests reach the sandbox and each other, and are given neither a route nor a name server. An open network needs no
  # firewall rules, for which not every kernel has the modules.
  put "$dir" /etc/libvirt/qemu/networks/default.xml <<END
<network xmlns:dnsmasq='http://libvirt.org/schemas/network/dnsmasq/1.0'>
  <name>default</name>
  <forward mode='open'/>
  <dnsmasq:options>
    <dnsmasq:option value='dhcp-option=option:router'/>
    <dnsmasq:option value='no-ping'/>
  </dnsmasq:options>
  <bridge name='virbr0' stp='off'/>
  <dns enable='no'/>
  <ip address='$GUEST_NET.1' prefix='24'><dhcp><range start='$GUEST_NET.2' end='$GUEST_NET.254'/></dhcp></ip>
</network>
END
  script at-libvirt "nsenter --target \"\$(pgrep -P \"\$(cut -d' ' -f1 $STATE/pid/libvirt)\")\" \
--net --mount --uts --ipc --pid -- env -i PATH=$SYSTEM_PATH"
}

start_hypervisor() {
  if ! running libvirt; then
    # A power cut leaves the bridge, which is the sandbox's, and /run, which is not a file system of its own.
    sandboxed ip link delete virbr0 2>/dev/null || true
    in_tree "$HYPERVISOR" rm -rf /run/libvirt /run/libvirtd.pid
  fi
  boot libvirt "$HYPERVISOR" hypervisor sleep infinity
  daemon_on libvirt libvirt-daemon libvirtd
  daemon_on libvirt libvirt-sshd /usr/sbin/sshd -D -e
  await 60 on_machine libvirt virsh version
  virsh_start net
  virsh_start pool
  await 60 listening 2228
}

# virsh_start KIND: starts the network or storage pool "default", unless it is active.
virsh_start() {
  [[ $(on_machine libvirt virsh "$1-list" --name) == *default* ]] || on_machine libvirt virsh -q "$1-start" default
}

# It is set up as docs/guides/workers/joining.md says, and listens where guests can reach it.
make_libvirt_front() {
  local dir=$STATE/libvirt-front
  make_frontend libvirt-front trixie 2229
  configure_condor "$dir" front.pool 9618 <<END
NETWORK_INTERFACE = $GUEST_NET.1
CONDOR_HOST = $GUEST_NET.1
COLLECTOR_HOST = $GUEST_NET.1:9618
DAEMON_LIST = MASTER COLLECTOR NEGOTIATOR SCHEDD
ALLOW_ADVERTISE_STARTD = worker@\$(TRUST_DOMAIN)
ALLOW_ADVERTISE_MASTER = worker@\$(TRUST_DOMAIN) \$(ALLOW_DAEMON)
NEGOTIATOR_INTERVAL = 1
NEGOTIATOR_MIN_INTERVAL = 1
NEGOTIATOR_CYCLE_DELAY = 1
SCHEDD_MIN_INTERVAL = 1
JOB_DEFAULT_LEASE_DURATION = 60
END
  openssl rand -hex 32 | put "$dir" /etc/condor/passwords.d/POOL 600
  in_tree "$dir" condor_token_create -identity worker@pool -authz ADVERTISE_STARTD -authz ADVERTISE_MASTER -authz READ \
    >"$dir/token"
}

obstacle_libvirt() {
  if [ "$(uname -m)" != x86_64 ]; then
    echo "its guests' image can be built only on x86_64"
  elif [ ! -c /dev/net/tun ]; then
    echo "its guests' network needs /dev/net/tun"
  fi
}

up_libvirt() {
  install_libvirt
  say "starting libvirt"
  [ -d "$HYPERVISOR" ] || make_hypervisor
  start_hypervisor
  [ -d "$STATE/libvirt-front" ] || make_libvirt_front
  start_condor_front libvirt-front 2229 9618
}

# libvirt_secret SITE
libvirt_secret() {
  [ -f "$STATE/libvirt-front/token" ] || die "part libvirt is not up; run: hack/testbed up libvirt"
  ssh_pool "$1" </dev/null | sed -n '1,/^---$/p'
}

# libvirt_pool NAME EXAMPLE: the example with its blanks filled in, and a pool whose spec begins with standard input.
libvirt_pool() {
  libvirt_secret libvirt
  sed -e "s|REPLACE_WITH_FRONTEND|$GUEST_NET.1|" -e "s|REPLACE_WITH_TOKEN|$(cat "$STATE/libvirt-front/token")|" \
    -e "s|REPLACE_WITH_PUBLIC_KEY|$(cat "$HYPERVISOR/ssh/client_key.pub")|" "$CHECKOUT/examples/workers/$2.yaml"
  echo ---
  backend_pool "$1" <<END
$(cat)
explicitOnly: false
workers:
  max: 2
  idleTimeout: 10s
  userDataSecretRef: {name: $2-worker}
  libvirt:
    ssh: {host: 127.0.0.1, port: 2228, user: sweeper, secretRef: {name: libvirt-ssh}}
    baseImage: base.qcow2
    cpu: 2
    memory: 1Gi
    emulate: true
END
}

pool_libvirt() {
  libvirt_secret libvirt-front
  libvirt_pool libvirt htcondor <<END
htcondor: {}
ssh: {host: 127.0.0.1, port: 2229, user: sweeper, secretRef: {name: libvirt-front-ssh}}
END
}

pool_libvirt-hosts() {
  libvirt_pool libvirt-hosts host <<END
hosts: {}
ssh: {user: sweeper, secretRef: {name: libvirt-ssh}}
END
}
