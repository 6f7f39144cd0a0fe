# shellcheck shell=bash
# Part operator: this checkout's build, against part kube.

up_operator() {
  local built store=${SWEEPGRID_TESTBED_STORE:-$STATE/store} variables=()
  running kube-controller-manager || up_kube
  say "building sweepgrid"
  built=$(cd "$CHECKOUT" && cargo build --locked --bin sweepgrid --message-format json-render-diagnostics |
    sed -n 's/.*"executable":"\([^"]*\)".*/\1/p')
  if ! cmp -s "$built" "$STATE/bin/sweepgrid"; then
    if running operator; then kill_daemon operator; fi
    install "$built" "$STATE/bin/sweepgrid"
  fi
  say "starting the operator; its log is $STATE/log/operator.log"
  if [ -n "${SWEEPGRID_TESTBED_STORE:-}" ] && [ -f "$STATE/s3/env" ]; then mapfile -t variables <"$STATE/s3/env"; fi
  daemon operator env KUBECONFIG="$KUBE/admin.kubeconfig" "${variables[@]}" "$STATE/bin/sweepgrid" operator \
    --store "$store" --allow-local --listen :8377 --metrics-listen :8378 --advertise "https://$SANDBOX_ADDRESS:8377"
  await 60 sandboxed bash -c 'exec 3<>/dev/tcp/127.0.0.1/8378 && printf "GET /readyz HTTP/1.0\r\n\r\n" >&3 && grep -q " 200 " <&3'
}

pool_local() {
  cat <<END
apiVersion: sweepgrid.dev/v1alpha1
kind: BackendPool
metadata: {name: local}
spec:
  local: {}
END
}
