#!/bin/sh
# The script that ARC runs, in the job's directory.

# A batch system may start a job a second time, when its tasks have long been placed elsewhere.
mkdir started || exit 0
chmod -f u+x runner-*

# Where ARC starts jobs by itself, it kills only its own wrapper or the script that has started that. So we end the runner
# when either has gone.
field() { sed -n "s/^$1:[[:space:]]*//p" "/proc/$2/status" 2>/dev/null; }
is_alive() { field State "$1" | grep -qv '^Z'; }
wrapper=$PPID
[ "$(field Name "$wrapper")" != time ] || wrapper=$(field PPid "$wrapper")
starter=$(field PPid "$wrapper")
[ "$(field Name "$starter")" = submit-fork-job ] || starter=$wrapper
if is_alive "$wrapper"; then
  (
    while is_alive "$starter" && is_alive "$wrapper" && is_alive $$; do sleep 1; done
    if is_alive $$ && kill $$ && sleep 2 && is_alive $$; then kill -KILL $$; fi
  ) <&- >&- 2>&- &
fi

# Without a shared filesystem, HTCondor brings back only the files at the top of its own directory.
if [ "${PWD%/*}" = "${_CONDOR_SCRATCH_DIR:-}" ]; then
  sh job.sh
  exec mv 0.* ..
fi
exec sh job.sh
