#!/bin/sh
# Powers the VM off once it has been unused for $seconds, or up for $life. The caller sets seconds, idle, runner and life
# after the first line.
# shellcheck disable=SC2154
if [ "$1" != watch ]; then
  cp "$0" /run/sweepgrid-watchdog
  if [ -d /run/systemd/system ]; then
    exec systemd-run --no-block --unit=sweepgrid-watchdog -p Restart=on-failure sh /run/sweepgrid-watchdog watch
  fi
  setsid sh /run/sweepgrid-watchdog watch </dev/null >/dev/null 2>&1 &
  exit
fi
while [ "$idle" -lt "$seconds" ]; do
  sleep 5
  idle=$((idle + 5))
  IFS=. read -r up _ </proc/uptime
  [ -z "$life" ] || [ "$up" -lt "$life" ] || break
  # An HTCondor job that came and went in between has changed this directory.
  [ -n "$execute" ] || execute=$(condor_config_val EXECUTE 2>/dev/null)
  before=$changed changed=$(stat -c %y "$execute" 2>/dev/null)
  # The operator's connection has a runner, and so has each job.
  if [ "$changed" != "${before:-$changed}" ] ||
    cat /proc/[0-9]*/comm 2>/dev/null | grep -qF -e "$runner" -e runner- -e sweepgrid-runne -e condor_starter; then
    idle=0
  fi
done
poweroff
