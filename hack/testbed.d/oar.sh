# shellcheck shell=bash
# Part oar: Debian 12's OAR 2.5, with four nodes of eight cores, behind an sshd on 127.0.0.1:2222.
# Part oar-next: Debian 13's OAR 2.6, with two such nodes, behind 127.0.0.1:2226.

declare -A OAR_TREE=([oar]=oar [oar-next]=oar-next [mpi-oar]=oar) OAR_SUITE=([oar]=bookworm [oar-next]=trixie)
declare -A OAR_NODES=([oar]=4 [oar-next]=2 [mpi-oar]=2) OAR_SSH_PORT=([oar]=2222 [oar-next]=2226 [mpi-oar]=2232)
declare -A OAR_DATABASE_PORT=([oar]=5432 [oar-next]=5433 [mpi-oar]=5434)
declare -A OAR_SERVER_PORT=([oar]=6666 [oar-next]=6668 [mpi-oar]=6670) OAR_NODE_PORT=([oar]=6667 [oar-next]=6669 [mpi-oar]=6671)

# The first argument of each function is the part.
at_oar() { in_tree "$STATE/$1" "${@:2}"; }
postgres_bin() { at_oar "$1" sh -c 'echo /usr/lib/postgresql/*/bin'; }
oar_sql() { at_oar "$1" "$(postgres_bin "$1")/psql" -q -v ON_ERROR_STOP=1 -h 127.0.0.1 -p "${OAR_DATABASE_PORT[$1]}" "${@:2}"; }

# A job that OAR loses sight of keeps its cores until it is exterminated, and then its node is Suspected until an
# administrator says otherwise. Here both pass soon, so that a test which disturbs OAR takes no node from later ones.
heal_oar_nodes() {
  at_oar "$1" install /dev/stdin /etc/oar/heal <<'END'
#!/bin/sh
cut -d ' ' -f 2 | sort -u | xargs -r -n 1 /usr/sbin/oarnodesetting --no-wait -s Alive -h
END
  printf '%s\n' 'JOBDEL_WALLTIME="90"' 'SUSPECTED_HEALING_EXEC_FILE="/etc/oar/heal"' 'SUSPECTED_HEALING_TIMEOUT="60"' |
    at_oar "$1" tee -a /etc/oar/oar.conf >/dev/null
}

# No cpusets, which would need the host's cgroups; and shorter pauses in the scheduler.
configure_oar() {
  at_oar "$1" sed -i -E -e 's/^(DB_BASE_PASSWD(_RO)?)=.*/\1="unused"/' -e 's/^(JOB_RESOURCE_MANAGER_|CPUSET_PATH)/#&/' \
    -e 's/^(FINAUD_FREQUENCY)=.*/\1="0"/' -e 's/^#(SCHEDULER_MIN_TIME_BETWEEN_2_CALLS)=.*/\1="0"/' \
    -e 's/^(SCHEDULER_JOB_SECURITY_TIME)=.*/\1="1"/' -e "/^DB_PORT=/s/5432/${OAR_DATABASE_PORT[$1]}/" \
    -e "/^SERVER_PORT=/s/6666/${OAR_SERVER_PORT[$1]}/" -e "/^(OPENSSH_CMD=|Port )/s/6667/${OAR_NODE_PORT[$1]}/" \
    /etc/oar/{oar.conf,sshd_config}
  at_oar "$1" install -o oar -m 644 /dev/null /var/log/oar.log
  at_oar "$1" install -d -o postgres /srv/pg
  at_oar "$1" runuser -u postgres -- "$(postgres_bin "$1")/initdb" -N -A trust -E UTF8 --locale=C -D /srv/pg >/dev/null
}

make_oar_database() {
  local sql=/usr/lib/oar/database
  oar_sql "$1" -U postgres -c 'create role oar login' -c 'create role oar_ro login' -c 'create database oar owner oar'
  oar_sql "$1" -U oar -f "$sql/pg_structure.sql" -f "$sql/default_data.sql" -f "$sql/pg_default_admission_rules.sql" \
    -c 'grant select on all tables in schema public to oar_ro' >>"$STATE/log/$1-postgres.log" 2>&1
}

# The first node has two pretended GPUs, with four cores each.
add_oar_nodes() {
  local core gpu
  at_oar "$1" oarproperty -a core -a gpu >/dev/null
  for ((core = 1; core <= 8 * ${OAR_NODES[$1]}; core++)); do
    gpu=()
    ((core > 8)) || gpu=(-p "gpu=$(((core + 3) / 4))")
    at_oar "$1" oarnodesetting -a -h "node$(((core + 7) / 8))" -p "core=$core" "${gpu[@]}" >/dev/null
  done
}

# The nodes are the frontend itself, under other names.
start_oar_nodes() {
  daemon "$1-node" chroot "$STATE/$1/root" /usr/sbin/sshd -D -e -f /etc/oar/sshd_config -o ListenAddress=127.0.0.1 -o MaxStartups=100
  await 60 listening "${OAR_NODE_PORT[$1]}"
}

# start_oar PART [CONFIGURE START_NODES]: a part with other nodes gives the functions that configure and start them.
start_oar() {
  local fresh=false tree=(chroot "$STATE/$1/root") suite=${OAR_SUITE[${OAR_TREE[$1]}]}
  cached "${OAR_TREE[$1]}" debian_tree "$suite" postgresql openssh-server oar-server oar-server-pgsql oar-user oar-user-pgsql \
    oar-node libjson-perl libyaml-perl procps python3
  say "starting OAR from Debian $suite"
  if [ ! -d "$STATE/$1" ]; then
    fresh=true
    make_frontend "$1" "${OAR_TREE[$1]}" "${OAR_SSH_PORT[$1]}"
    add_host_names "$STATE/$1" node{1..4}
    configure_oar "$1"
    heal_oar_nodes "$1"
    "${2:-true}"
  fi
  daemon "$1-postgres" "${tree[@]}" setpriv --reuid postgres --regid postgres --clear-groups "$(postgres_bin "$1")/postgres" \
    -D /srv/pg -p "${OAR_DATABASE_PORT[$1]}" -c listen_addresses='*' -c unix_socket_directories= -c fsync=off
  await 60 oar_sql "$1" -U postgres -c 'select 1'
  if $fresh; then make_oar_database "$1"; fi
  "${3:-start_oar_nodes}" "$1"
  daemon "$1-server" "${tree[@]}" /usr/sbin/Almighty
  await 60 listening "${OAR_SERVER_PORT[$1]}"
  start_frontend "$1" "${OAR_SSH_PORT[$1]}"
  if $fresh; then add_oar_nodes "$1"; fi
}

oar_pool() {
  ssh_pool "$1" <<END
oar: {memoryPerCore: 2Gi}
ssh: {host: 127.0.0.1, port: ${OAR_SSH_PORT[$1]}, user: sweeper, secretRef: {name: $1-ssh}}
limits: {cpu: $((8 * ${OAR_NODES[$1]})), cpuPerJob: 8, gpu: 2, gpuPerJob: 2}
END
}

# Only this part has OAR's commands on the PATH of `exec`, since both would want the same names.
up_oar() {
  start_oar oar
  wrap_commands oar oarsub oarstat oardel oarnodes
}
pool_oar() { oar_pool oar; }

up_oar-next() { start_oar oar-next; }
pool_oar-next() { oar_pool oar-next; }
