# shellcheck shell=bash
# The files of the container images that tests use, made with no registry.

# busybox_root DIR
busybox_root() {
  local applet
  mkdir -p "$1"/{bin,etc}
  install -d -m 1777 "$1/tmp" "$1/var/tmp"
  install "$CACHE/trixie/usr/bin/busybox" "$1/bin/"
  for applet in $("$1/bin/busybox" --list); do [ -e "$1/bin/$applet" ] || ln -s busybox "$1/bin/$applet"; done
  # For scripts that begin with #!/usr/bin/env.
  mkdir "$1/usr"
  ln -s ../bin "$1/usr/bin"
  echo root:x:0:0::/:/bin/sh >"$1/etc/passwd"
  echo root:x:0: >"$1/etc/group"
  echo busybox >"$1/etc/image-name"
}

# python_root DIR: BusyBox, and Debian's Python with what `venv` and pip need.
python_root() {
  busybox_root "$1"
  # shellcheck disable=SC2016
  chroot "$CACHE/trixie" bash -ec 'cd /
    libraries=$(ldd bin/python3 usr/lib/python3.*/lib-dynload/*.so | grep -oP "\s/\K\S+" | sort -u)
    tar -ch --exclude "libpython*" --exclude sitecustomize.py $libraries \
      bin/python3 lib/*/libgcc_s.so.1 usr/lib/python3.* usr/share/python-wheels etc/ssl/certs/ca-certificates.crt' | tar -x -C "$1"
}

# image_archive ROOT TAG COMMAND_JSON: prints an image of one layer, in the format of `docker save`.
image_archive() {
  local work digest
  work=$(mktemp -d -p "$STATE")
  tar -C "$1" -cf "$work/layer.tar" .
  digest=$(sha256sum <"$work/layer.tar")
  cat >"$work/config.json" <<END
{"os": "linux", "architecture": "$(chroot "$CACHE/trixie" dpkg --print-architecture)",
 "config": {"Env": ["PATH=/bin"], "Cmd": $3}, "rootfs": {"type": "layers", "diff_ids": ["sha256:${digest%% *}"]}}
END
  echo "[{\"Config\": \"config.json\", \"RepoTags\": [\"$2\"], \"Layers\": [\"layer.tar\"]}]" >"$work/manifest.json"
  tar -C "$work" -c manifest.json config.json layer.tar
  rm -r "$work"
}
