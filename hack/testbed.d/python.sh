# shellcheck shell=bash
# Part python: a Python with pandas and with what the package's tests need, as `python-with-packages` on the PATH of `exec`.

up_python() {
  cached python conda_packages python=3.13 pandas optuna pytest mypy ipykernel
  printf '#!/bin/sh\nexec "%s" "$@"\n' "$CACHE/python/bin/python" | install /dev/stdin "$STATE/bin/python-with-packages"
}
