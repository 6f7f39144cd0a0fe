# shellcheck shell=bash
# Part s3: SeaweedFS, with the bucket "sweepgrid" on 127.0.0.1:8333. A client's variables are in $S3/env.

S3=$STATE/s3

make_s3_credentials() {
  local key secret
  key=$(openssl rand -hex 10)
  secret=$(openssl rand -hex 20)
  install -d -m 700 "$S3" "$S3/data"
  cat >"$S3/identities.json" <<END
{"identities": [{"name": "sweepgrid", "credentials": [{"accessKey": "$key", "secretKey": "$secret"}],
  "actions": ["Admin", "Read", "List", "Tagging", "Write"]}]}
END
  printf '%s\n' AWS_ENDPOINT=http://127.0.0.1:8333 "AWS_ACCESS_KEY_ID=$key" "AWS_SECRET_ACCESS_KEY=$secret" \
    AWS_REGION=us-east-1 AWS_ALLOW_HTTP=true >"$S3/env"
}

# s3_request METHOD PATH CURL_OPTION...
s3_request() {
  local user
  user=$(sed -n -e 's/^AWS_ACCESS_KEY_ID=//p' -e 's/^AWS_SECRET_ACCESS_KEY=/:/p' "$S3/env" | tr -d '\n')
  sandboxed curl --fail --max-time 30 --aws-sigv4 aws:amz:us-east-1:s3 --user "$user" \
    -H 'x-amz-content-sha256: UNSIGNED-PAYLOAD' -X "$1" "http://127.0.0.1:8333/$2" "${@:3}"
}

# Once the master has a volume it holds writes back until it is 15 s old, so the first write alone proves nothing.
s3_ready() {
  { s3_request GET sweepgrid || s3_request PUT sweepgrid; } &&
    s3_request PUT sweepgrid/.ready -d first && s3_request PUT sweepgrid/.ready -d second &&
    s3_request DELETE sweepgrid/.ready
}

up_s3() {
  # From 4.12 to 4.20 the filer can fall into reconnecting to its master without a pause, which takes a whole core.
  cached s3 conda_packages seaweedfs=4.09
  say "starting S3"
  [ -f "$S3/env" ] || make_s3_credentials
  # It puts sockets in /tmp, where those of two instances would collide. The cache may lie there too, hence the cd.
  daemon s3 env -C "$CACHE/s3/bin" unshare --mount sh -ec 'mount -t tmpfs -o size=64m tmpfs /tmp; exec ./weed "$@"' s3 \
    server -dir "$S3/data" -ip 127.0.0.1 -master.telemetry=false \
    -master.volumeSizeLimitMB 1024 -volume.max 32 -volume.minFreeSpace 100MiB -volume.port 8334 \
    -s3 -s3.config "$S3/identities.json" -s3.port.iceberg 0
  await 120 s3_ready
}
