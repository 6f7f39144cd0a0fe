# shellcheck shell=bash
# Part mpi: Open MPI and MPICH, in $CACHE/mpi/LIBRARY, and two nodes on the LAN that share their homes.
# The pool mpi reaches those through Slurm, behind an sshd on 127.0.0.1:2234, and the pool mpi-hosts by their own sshds.
# Part mpi-oar: OAR with two more such nodes, behind 127.0.0.1:2232.
# Each site has the libraries, and the program mpi-sum.c as $CACHE/mpi/sum-LIBRARY.

MPI=$STATE/mpi
MPI_NODES=(mpi1:21 mpi2:22)
MPI_OAR_NODES=(node1:31 node2:32)

# share_mpi DIR: the tree sees the libraries, also as /opt/mpi, even if they are installed later.
share_mpi() {
  share "$1" "$CACHE/mpi"
  in_tree "$1" ln -s "$CACHE/mpi" /opt/mpi
}

install_mpi() {
  local library
  mkdir -p "$CACHE/mpi"
  cached mpi/openmpi conda_packages openmpi=5
  cached mpi/mpich conda_packages mpich=5
  for library in openmpi mpich; do
    cc -o "$CACHE/mpi/draft-$$" "$CHECKOUT/hack/testbed.d/mpi-sum.c" -I "$CACHE/mpi/$library/include" \
      -L "$CACHE/mpi/$library/lib" -Wl,-rpath,"$CACHE/mpi/$library/lib" -lmpi
    mv "$CACHE/mpi/draft-$$" "$CACHE/mpi/sum-$library"
  done
  ln -sfT "$CACHE/mpi" "$STATE/mpi-libraries"
}

configure_mpi_slurm() {
  local node
  put "$MPI" /etc/slurm/slurm.conf <<END
$(slurm_settings mpi "$LAN.1")
SlurmctldPort=6847
NodeName=DEFAULT CPUs=8 RealMemory=16000
$(for node in "${MPI_NODES[@]}"; do echo "NodeName=${node%:*}"; done)
PartitionName=main Nodes=ALL Default=YES
END
  prepare_slurm "$MPI"
}

# The user can log in to each node from the sandbox, and from the other node.
configure_mpi_logins() {
  local node ssh=$MPI/home/sweeper/.ssh
  for node in "${MPI_NODES[@]}"; do
    echo "[$LAN.${node#*:}]:2234 $(cut -d' ' -f1,2 "$MPI/ssh/host_key.pub")"
  done >>"$MPI/ssh/known_hosts"
  install -d -o 1000 -m 700 "$ssh"
  install -o 1000 -m 600 "$MPI/ssh/client_key" "$ssh/id_ed25519"
  install -o 1000 -m 600 "$MPI/ssh/known_hosts" "$ssh/known_hosts"
  sshd_config mpi 0.0.0.0:2234 sweeper | put "$MPI" /etc/ssh/sshd_config
}

up_mpi() {
  local node name
  install_trixie
  install_mpi
  say "starting the MPI nodes"
  if [ ! -d "$MPI" ]; then
    make_frontend mpi trixie 2234
    share_mpi "$MPI"
    join_lan "$MPI" "${MPI_NODES[@]}"
    configure_mpi_slurm
    configure_mpi_logins
  fi
  start_slurm_controller mpi 6847
  for node in "${MPI_NODES[@]}"; do
    name=${node%:*}
    boot_on_lan "$name" "$MPI" "$node"
    daemon_on "$name" "$name-slurmd" env --default-signal slurmd -D -N "$name"
    daemon_on "$name" "$name-sshd" /usr/sbin/sshd -D -e
  done
  for node in "${MPI_NODES[@]}"; do
    await 60 slurm_node_ready mpi "${node%:*}" "${node%:*}"
    await 60 answers "$LAN.${node#*:}" 2234
  done
  start_frontend mpi 2234
}

pool_mpi() {
  ssh_pool mpi <<END
slurm: {}
ssh: {host: 127.0.0.1, port: 2234, user: sweeper, secretRef: {name: mpi-ssh}}
limits: {cpu: 16, cpuPerJob: 8}
END
}

pool_mpi-hosts() {
  ssh_secret mpi
  backend_pool mpi-hosts <<END
hosts: {names: [$LAN.${MPI_NODES[0]#*:}, $LAN.${MPI_NODES[1]#*:}]}
ssh: {port: 2234, user: sweeper, secretRef: {name: mpi-ssh}}
limits: {cpuPerJob: 4}
END
}

# With no cpusets, oarsh asks oarstat whose job it is. That says so only if there is a manager of cpusets, which here does nothing.
configure_mpi_oar() {
  share_mpi "$STATE/mpi-oar"
  join_lan "$STATE/mpi-oar" "${MPI_OAR_NODES[@]}"
  put "$STATE/mpi-oar" /etc/oar/no_cpusets.pl <<<'while (<STDIN>) {}'
  printf '%s\n' 'JOB_RESOURCE_MANAGER_PROPERTY_DB_FIELD="cpuset"' 'JOB_RESOURCE_MANAGER_FILE="/etc/oar/no_cpusets.pl"' \
    'OARSH_OARSTAT_CMD="/usr/bin/oarstat"' "SERVER_HOSTNAME=\"$LAN.1\"" "DB_HOSTNAME=\"$LAN.1\"" |
    at_oar mpi-oar tee -a /etc/oar/oar.conf >/dev/null
  at_oar mpi-oar sh -c "echo host all all $LAN.0/24 trust >>/srv/pg/pg_hba.conf"
}

start_mpi_oar_nodes() {
  local node
  for node in "${MPI_OAR_NODES[@]}"; do
    boot_on_lan "mpi-oar-${node%:*}" "$STATE/mpi-oar" "$node"
    daemon_on "mpi-oar-${node%:*}" "mpi-oar-${node%:*}-sshd" /usr/sbin/sshd -D -e -f /etc/oar/sshd_config
    await 60 answers "$LAN.${node#*:}" "${OAR_NODE_PORT["mpi-oar"]}"
  done
}

up_mpi-oar() {
  install_mpi
  start_oar mpi-oar configure_mpi_oar start_mpi_oar_nodes
}
pool_mpi-oar() { oar_pool mpi-oar; }
