# shellcheck shell=bash
# Part arc: an ARC CE on the LAN, at https://10.201.0.41:8443/arex, which runs its jobs on its own machine.
# Its CA is $STATE/arc/ca.crt. `arc-token` prints a token, and $STATE/arc/token has one.

ARC=$STATE/arc
ARC_MACHINE=arc:41
ARC_ADDRESS=$LAN.41

at_arc() { on_machine arc "$@"; }

make_arc_certificates() {
  local new=(openssl req -x509 -newkey rsa:2048 -nodes -days 30)
  "${new[@]}" -subj /CN=arc-ca -keyout "$ARC/ca.key" -out "$ARC/ca.crt"
  "${new[@]}" -subj /CN=arc -CA "$ARC/ca.crt" -CAkey "$ARC/ca.key" -keyout "$ARC/host.key" -out "$ARC/host.crt" \
    -addext "subjectAltName=DNS:arc,IP:$ARC_ADDRESS,IP:127.0.0.1" -addext basicConstraints=CA:FALSE
} 2>/dev/null

configure_arc() {
  put "$ARC" /etc/grid-security/hostcert.pem <"$ARC/host.crt"
  put "$ARC" /etc/grid-security/hostkey.pem 400 <"$ARC/host.key"
  local hash
  hash=$(openssl x509 -hash -noout -in "$ARC/ca.crt")
  put "$ARC" "/etc/grid-security/certificates/$hash.0" <"$ARC/ca.crt"
  # Without these ARC would compute its own, for minutes.
  openssl genpkey -genparam -algorithm DH -pkeyopt group:ffdhe2048 | put "$ARC" /var/spool/arc/jobstatus/dhparam.pem
  # A job that asks for this runtime environment has its files moved to the node's disk until it ends.
  in_tree "$ARC" install -d -m 1777 /srv/node-disk
  # shellcheck disable=SC2016
  put "$ARC" /srv/rte/NODE-DISK <<<'[ "$1" != 0 ] || RUNTIME_LOCAL_SCRATCH_DIR=/srv/node-disk'
  in_tree "$ARC" mkdir -p /var/spool/arc/jobstatus/rte/enabled
  in_tree "$ARC" ln -s /srv/rte/NODE-DISK /var/spool/arc/jobstatus/rte/enabled/
  # ARC would notice the end of a job only every 10 s.
  in_tree "$ARC" sed -i 's/^sleep 10$/sleep 2/' /usr/share/arc/scan-fork-job
  put "$ARC" /etc/arc.conf <<END
[common]
hostname = arc
[authtokens]
[mapping]
[lrms]
lrms = fork
[arex]
sessiondir = $ARC/sessions
wakeupperiod = 2
[arex/ws]
wsurl = https://arc:8443/arex
[arex/ws/jobs]
[infosys]
[infosys/glue2]
[infosys/cluster]
[queue:fork]
END
}

# ARC trusts the issuer's keys as they are deployed here, and so never asks the network for them.
make_arc_issuer() {
  at_arc sh -ec 'arcctl test-jwt init | grep "^arcctl deploy" | sh; sed -i s/nobody/sweeper/g /etc/arc.conf.d/*' >>"$STATE/log/arc-arex.log" 2>&1
  script arc-token "$STATE/bin/at-arc arcctl --debug ERROR test-jwt token --username sweeper"
  "$STATE/bin/arc-token" --validity 72 >"$ARC/token"
  install /dev/stdin "$STATE/bin/arc-rest" <<END
#!/bin/sh
# arc-rest PATH CURL_OPTION...: calls the REST interface with the usual token.
path=\$1
shift
exec curl -sS --fail-with-body --noproxy '*' --max-time 60 --cacert $ARC/ca.crt -H 'Accept: application/json' \\
  -H "Authorization: Bearer \$(cat $ARC/token)" "\$@" "https://$ARC_ADDRESS:8443/arex/rest/1.1/\$path"
END
}

up_arc() {
  install_trixie
  cached arc debian_layer nordugrid-arc-arex
  say "starting ARC"
  if [ ! -d "$ARC" ]; then
    mount_tree "$ARC" arc trixie
    share "$ARC" "$ARC/sessions"
    add_sweeper "$ARC" -m
    join_lan "$ARC" "$ARC_MACHINE"
    make_arc_certificates
    configure_arc
    add_at_command arc
  fi
  boot_on_lan arc "$ARC" "$ARC_MACHINE"
  [ -f "$ARC/token" ] || make_arc_issuer
  daemon_on arc arc-arex env --default-signal /usr/share/arc/arc-arex-start --foreground
  daemon_on arc arc-ws /usr/share/arc/arc-arex-ws-start --foreground
  await 120 sandboxed "$STATE/bin/arc-rest" jobs
}

pool_arc() {
  [ -f "$ARC/token" ] || die "part arc is not up; run: hack/testbed up arc"
  cat <<END
apiVersion: v1
kind: Secret
metadata: {name: arc-token}
data: {token: $(base64 -w0 "$ARC/token")}
---
END
  backend_pool arc <<END
arc:
  url: https://$ARC_ADDRESS:8443/arex
  secretRef: {name: arc-token}
  ca: |
$(sed 's/^/    /' "$ARC/ca.crt")
limits: {cpu: 32, cpuPerJob: 8}
END
}
