# shellcheck shell=bash
# Part pbs: OpenPBS with a server and two nodes of 16 CPUs on the LAN, behind an sshd on 127.0.0.1:2235.
# No distribution has OpenPBS, so SWEEPGRID_TESTBED_PBS must name a Debian tree that has it in /opt/pbs, with PostgreSQL,
# sudo and an sshd.

PBS=$STATE/pbs
PBS_SERVER=pbs0:40
PBS_NODES=(pbs1:41 pbs2:42)

obstacle_pbs() {
  [ -x "${SWEEPGRID_TESTBED_PBS:-}/opt/pbs/sbin/pbs_server" ] || echo "SWEEPGRID_TESTBED_PBS names no tree with OpenPBS"
}

quiet_qmgr() { on_machine pbs0 /opt/pbs/bin/qmgr >>"$STATE/log/pbs0.log" 2>&1 || die "qmgr failed; see $STATE/log/pbs0.log"; }

configure_pbs() {
  local node ssh=$PBS/home/sweeper/.ssh
  printf '%s\n' "PBS_SERVER=${PBS_SERVER%:*}" PBS_START_{SERVER,SCHED,COMM}=1 PBS_START_MOM=0 PBS_EXEC=/opt/pbs \
    PBS_HOME=/var/spool/pbs PBS_SCP=/bin/false PBS_CORE_LIMIT=0 | put "$PBS" /etc/pbs.conf
  in_tree "$PBS" sh -c 'ln -s /opt/pbs/bin/q* /opt/pbs/bin/pbsnodes /usr/bin/'
  for node in "${PBS_NODES[@]%:*}"; do
    in_tree "$PBS" install -d "/var/spool/$node"/{aux,checkpoint,mom_logs,mom_priv/{jobs,hooks/tmp}}
    in_tree "$PBS" install -d -m 1777 "/var/spool/$node"/{spool,undelivered}
    put "$PBS" "/var/spool/$node/pbs_environment" <<<'PATH=/usr/local/bin:/usr/bin:/bin'
    # shellcheck disable=SC2016
    printf '%s\n' "\$clienthost ${PBS_SERVER%:*}" '$enforce mem' '$min_check_poll 2' '$max_check_poll 2' |
      put "$PBS" "/var/spool/$node/mom_priv/config"
  done
  # The user can log in from one node to the other.
  install -d -o 1000 -m 700 "$ssh"
  install -o 1000 -m 600 "$PBS/ssh/client_key" "$ssh/id_ed25519"
  install -o 1000 -m 600 /dev/stdin "$ssh/known_hosts" <<<"* $(cut -d' ' -f1,2 "$PBS/ssh/host_key.pub")"
  sshd_config pbs 0.0.0.0:22 sweeper | put "$PBS" /etc/ssh/sshd_config
}

configure_pbs_server() {
  local node
  printf '%s\n' 'set server '{flatuid=true,job_history_enable=true,max_array_size=10,scheduler_iteration=5} \
    'set server mailer=/bin/true' "set server managers=root@$(hostname)" 'create resource ngpus type=long,flag=nh' | quiet_qmgr
  in_tree "$PBS" sed -i 's/^resources: "/&ngpus, /' /var/spool/pbs/sched_priv/sched_config
  on_machine pbs0 pkill -HUP -x pbs_sched
  for node in "${PBS_NODES[@]%:*}"; do
    echo "create node $node resources_available.ncpus=16,resources_available.mem=64gb,resources_available.ngpus=2"
  done | quiet_qmgr
}

pbs_node_ready() { on_machine pbs0 pbsnodes "$1" | grep -q 'state = free\|state = job'; }

up_pbs() {
  local node fresh=false
  say "starting OpenPBS"
  if [ ! -d "$PBS" ]; then
    fresh=true
    ln -sfT "$SWEEPGRID_TESTBED_PBS" "$CACHE/pbs"
    make_frontend pbs pbs 2235
    share_mpi "$PBS"
    join_lan "$PBS" "$PBS_SERVER" "${PBS_NODES[@]}"
    configure_pbs
  fi
  boot_on_lan pbs0 "$PBS" "$PBS_SERVER"
  on_machine pbs0 /opt/pbs/libexec/pbs_init.d start >>"$STATE/log/pbs0.log" 2>&1 </dev/null
  await 60 on_machine pbs0 qstat -B
  for node in "${PBS_NODES[@]}"; do
    boot_on_lan "${node%:*}" "$PBS" "$node"
    daemon_on "${node%:*}" "${node%:*}-mom" env --default-signal /opt/pbs/sbin/pbs_mom -N -d "/var/spool/${node%:*}"
    daemon_on "${node%:*}" "${node%:*}-sshd" /usr/sbin/sshd -D -e
  done
  if $fresh; then configure_pbs_server; fi
  for node in "${PBS_NODES[@]%:*}"; do await 60 pbs_node_ready "$node"; done
  start_frontend pbs 2235
}

pool_pbs() {
  ssh_pool pbs <<END
pbs: {}
ssh: {host: 127.0.0.1, port: 2235, user: sweeper, secretRef: {name: pbs-ssh}}
limits: {cpu: 32, cpuPerJob: 8}
END
}
