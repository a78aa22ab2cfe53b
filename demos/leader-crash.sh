#!/bin/sh
# The leader is killed, and no acknowledged write is lost.
# shellcheck source=demos/lib.sh
. "$(dirname "$0")/lib.sh"

heal() { docker start "$(container n1)"; }

say "n1 leads, and acknowledges a write."
show n1 put "$key" "before-$$"
show n2 get "$key" --explain
expect 'served by n1 \(leader\)'

say "Kill it with SIGKILL, so that it hands nothing over."
docker kill "$(container n1)" >/dev/null

say "The others elect a leader, which has that write and takes new ones."
show n2 get "$key" --explain
expect "^before-$$\$" 'served by n[23] \(leader\)'
show n3 put "$key" "after-$$"

say "Start n1 again. It recovers from its volume, and catches up."
heal >/dev/null
await whole
show n1 status
replicated n1 "after-$$"
show n1 get "$key" --max-staleness 1h --local-only
