#!/bin/sh
# A node with a bad clock removes itself, and returns when the clock is right.
# shellcheck source=demos/lib.sh
. "$(dirname "$0")/lib.sh"

heal() { kvctl n2 debug clock --skew 0s </dev/null; }

say "Step n2's clock 2 s forward. The max offset is 500 ms."
show n2 debug clock --skew 2s

say "n2 finds that the others agree without it, and takes itself out of service."
await prints ' n2 .* clock-violation ' n1 status
show n1 status
unavailable n2 get "$key"

say "The other two go on."
show n3 put "$key" "meanwhile-$$"

say "Correct the clock. n2 returns without a restart, and has the write that it missed."
show n2 debug clock --skew 0s
await whole
show n1 status
replicated n2 "meanwhile-$$"
show n2 get "$key" --max-staleness 1h --local-only
