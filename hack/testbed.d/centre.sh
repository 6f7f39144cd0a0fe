# shellcheck shell=bash
# Part centre: a site with the rules of a computing centre. Slurm has accounting and three nodes of eight CPUs, behind
# two frontends on 127.0.0.21:2230 and 127.0.0.22:2230. All five are machines on one tree.
# The user sweeper logs in with a key and a one-time code, and the user robot with the key alone.

CENTRE=$STATE/centre
CENTRE_TOKENS=64
login_address() { echo "127.0.0.2${1#login}"; }

# The codes are HOTP, which counts logins where TOTP counts half minutes, so that no test waits for the next one.
# A token's code voids its earlier ones. So centre-code takes many tokens in turn, and codes can be used in any order.
add_second_factor() {
  local token
  for ((token = 0; token < CENTRE_TOKENS; token++)); do printf 'HOTP sweeper - 5eed%036x\n' "$token"; done |
    put "$CENTRE" /etc/users.oath 600
  put "$CENTRE" /etc/pam.d/sshd <<END
auth required pam_oath.so usersfile=/etc/users.oath window=20 digits=6
account required pam_permit.so
session required pam_permit.so
END
  put "$CENTRE" /usr/local/sbin/next-code 755 <<END
#!/bin/sh -e
echo >>/run/codes
n=\$(wc -l </run/codes)
oathtool --hotp --counter \$((n / $CENTRE_TOKENS)) "\$(printf 5eed%036x \$((n % $CENTRE_TOKENS)))"
END
  script centre-code "$STATE/bin/at-centre flock /run/codes next-code"
}

configure_centre_logins() {
  make_ssh_keys centre 2230 "$(login_address login1)" "$(login_address login2)"
  # The first value of a setting holds. Every client has the same address, so one's failures must not bar the others.
  put "$CENTRE" /etc/ssh/sshd_config <<END
UsePAM yes
KbdInteractiveAuthentication yes
AuthenticationMethods publickey,keyboard-interactive
MaxSessions 1
PerSourcePenalties no
LogLevel VERBOSE
$(sshd_config centre - sweeper robot | grep -v ^ListenAddress)
Match User robot
  AuthenticationMethods publickey
END
  add_second_factor
  # shellcheck disable=SC2016
  {
    in_tree "$CENTRE" sh -ec 'mkdir -p /opt/slurm/bin; mv $(dpkg -L slurm-client | grep ^/usr/bin/) /opt/slurm/bin'
    put "$CENTRE" /etc/profile.d/slurm.sh <<<'PATH=/opt/slurm/bin:$PATH'
  }
}

configure_centre_slurm() {
  local gpu
  put "$CENTRE" /etc/slurm/slurm.conf <<END
$(slurm_settings centre 127.0.0.1)
SlurmctldPort=6837
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=127.0.0.1
AccountingStoragePort=6839
AccountingStorageEnforce=associations,limits,qos
JobSubmitPlugins=lua
TaskProlog=/etc/slurm/task-prolog
GresTypes=gpu,lscratch
NodeName=DEFAULT CPUs=8 RealMemory=16000
NodeName=node1 NodeAddr=127.0.0.1 Port=6841
NodeName=node2 NodeAddr=127.0.0.1 Port=6842
NodeName=node3 NodeAddr=127.0.0.1 Port=6843 Gres=gpu:a100:2,lscratch:100
PartitionName=shared Nodes=ALL Default=YES
PartitionName=whole Nodes=ALL OverSubscribe=EXCLUSIVE
PartitionName=wide Nodes=ALL QOS=wide
PartitionName=short Nodes=ALL MaxTime=1
END
  for gpu in 0 1; do in_tree "$CENTRE" mknod -m 666 "/srv/gpu$gpu" c 1 3; done
  put "$CENTRE" /etc/slurm/gres.conf <<END
NodeName=node3 Name=gpu Type=a100 File=/srv/gpu[0-1]
NodeName=node3 Name=lscratch Count=100 Flags=CountOnly
END
  put "$CENTRE" /etc/slurm/job_submit.lua <<END
function slurm_job_submit(job)
  if (job.partition or "shared") == "shared" and job.min_mem_per_node then
    slurm.log_user("--mem is not allowed in partition shared; use --mem-per-cpu")
    return slurm.ERROR
  end
  return slurm.SUCCESS
end
function slurm_job_modify() return slurm.SUCCESS end
END
  put "$CENTRE" /etc/slurm/task-prolog 755 <<'END'
#!/bin/sh
/bin/mkdir -p "/scratch/$SLURM_JOB_ID" && echo "export TMPDIR=/scratch/$SLURM_JOB_ID"
END
  prepare_slurm "$CENTRE"
}

configure_centre_accounting() {
  put "$CENTRE" /etc/my.cnf <<END
[mariadbd]
datadir=/var/lib/mysql
socket=/run/mysqld/mysqld.sock
skip-networking
skip-grant-tables
innodb_log_file_size=8M
innodb_use_native_aio=0
END
  put "$CENTRE" /etc/slurm/slurmdbd.conf 600 <<END
DbdHost=localhost
DbdPort=6839
SlurmUser=slurm
PidFile=/var/lib/slurm/slurmctld/dbd-pid
StorageType=accounting_storage/mysql
END
  in_tree "$CENTRE" chown slurm /etc/slurm/slurmdbd.conf
  in_tree "$CENTRE" install -d -o slurm /var/lib/mysql /run/mysqld
  quietly "making Slurm's database" in_tree "$CENTRE" runuser -u slurm -- mariadb-install-db --skip-test-db
}

add_centre_accounts() {
  quietly "adding Slurm's accounts" in_tree "$CENTRE" sh -c '/opt/slurm/bin/sacctmgr -i <<END
add cluster centre
add qos wide MinTRESPerJob=cpu=4 Flags=DenyOnLimit
add account project
add user sweeper,robot Account=project MaxSubmitJobs=4
exit
END'
  touch "$CENTRE/has-accounts"
}

# Each machine sees the homes through a mount of its own, which remembers for 30 s that a name was missing.
add_centre_boot() {
  add_device "$CENTRE" /dev/fuse
  in_tree "$CENTRE" mkdir /scratch
  put "$CENTRE" /usr/local/sbin/start 755 <<END
#!/bin/sh -e
bindfs --multithreaded --enable-lock-forwarding -o negative_timeout=30,attr_timeout=0 $CENTRE/home $CENTRE/home
if [ "\$1" = slurmd ]; then
  mount -t tmpfs -o size=512m,mode=1777 tmpfs /scratch
  mount --bind /opt/slurm/bin /usr/local/bin
fi
exec "\$@"
END
}

make_centre() {
  mount_tree "$CENTRE" centre trixie
  share "$CENTRE" "$CENTRE/home" "$CENTRE/ssh"
  add_host_names "$CENTRE" login{1,2} node{1..3}
  add_sweeper "$CENTRE" -m -d "$CENTRE/home/sweeper"
  add_user "$CENTRE" robot 1001 -m -d "$CENTRE/home/robot"
  script at-centre "nsenter --target $(sandbox_pid) --net --mount --ipc --pid -- \
env -i PATH=/opt/slurm/bin:$SYSTEM_PATH chroot $CENTRE/root"
  configure_centre_logins
  configure_centre_slurm
  configure_centre_accounting
  add_centre_boot
}

centre_node_ready() {
  on_machine "centre-$1" env SLURMD_NODENAME="$1" scontrol show slurmd &&
    [[ $("$STATE/bin/at-centre" sinfo -h -p shared -n "$1" -o %T) =~ ^(idle|mixed|allocated|completing|drain[a-z]*)-?$ ]]
}

obstacle_centre() { [ -c /dev/fuse ] || echo "its home directories need /dev/fuse"; }

up_centre() {
  local name
  install_trixie
  cached centre debian_layer slurmdbd mariadb-server-core mariadb-client-core libpam-oath oathtool bindfs
  say "starting the centre"
  [ -d "$CENTRE" ] || make_centre
  daemon centre-munge chroot --userspec munge:munge "$CENTRE/root" munged --foreground --force
  daemon centre-database chroot --userspec slurm:slurm "$CENTRE/root" mariadbd
  await 60 in_tree "$CENTRE" munge --no-input
  # slurmdbd can make its database, but with some versions of MariaDB's library its next query then fails.
  await 60 in_tree "$CENTRE" mariadb -e 'create database if not exists slurm_acct_db'
  daemon centre-accounting chroot "$CENTRE/root" slurmdbd -D
  await 60 listening 6839
  [ -f "$CENTRE/has-accounts" ] || add_centre_accounts
  daemon centre-controller chroot "$CENTRE/root" slurmctld -D
  await 60 listening 6837
  for name in node{1..3}; do boot "centre-$name" "$CENTRE" "$name" start slurmd -D -N "$name"; done
  for name in login{1,2}; do
    boot "centre-$name" "$CENTRE" "$name" start /usr/sbin/sshd -D -e -o "ListenAddress $(login_address "$name"):2230"
    await 60 listening "$(login_address "$name"):2230"
  done
  for name in node{1..3}; do await 60 centre_node_ready "$name"; done
}

pool_centre() {
  ssh_pool centre <<END
slurm: {}
ssh: {host: $(login_address login1), port: 2230, user: robot, secretRef: {name: centre-ssh}}
limits: {cpu: 24, cpuPerJob: 8, gpu: 2, gpuPerJob: 2}
END
}
