# shellcheck shell=bash
# Part browser: Chromium, behind the command `browser`, which browser.py describes. It sees the host's /tmp.

BROWSER=$STATE/browser

# browser_tree DIR PACKAGE...: a copy of the Debian 13 tree is quicker to make than a new one.
browser_tree() {
  cp -a --reflink=auto "$CACHE/trixie" "$1"
  quietly "installing ${*:2} in $1" unshare --mount --pid --fork --mount-proc chroot "$1" \
    env -u TMPDIR PATH="$SYSTEM_PATH" LC_ALL=C.UTF-8 DEBIAN_FRONTEND=noninteractive sh -ec \
    "mount -t proc proc /proc; apt-get update; apt-get install -y --no-install-recommends ${*:2}; apt-get clean"
}

up_browser() {
  install_trixie
  cached browser browser_tree chromium-headless-shell fonts-liberation
  [ -d "$BROWSER" ] || mount_tree "$BROWSER" browser
  put "$BROWSER" /usr/local/bin/browser 755 <"$CHECKOUT/hack/testbed.d/browser.py"
  install /dev/stdin "$STATE/bin/browser" <<END
#!/bin/sh
exec nsenter --target $(sandbox_pid) --net --mount --ipc --pid -- \\
  env -i PATH=$SYSTEM_PATH LANG=C.UTF-8 chroot $BROWSER/root browser "\$@"
END
}
