#!/bin/sh
# A read through a slow clock meets a write from its future, and retries.
# shellcheck source=demos/lib.sh
. "$(dirname "$0")/lib.sh"

writing=$(mktemp)
heal() {
	rm -f "$writing"
	wait
	kvctl n3 debug network </dev/null
}

say "n1 leads, and its clock is 300 ms ahead of n3's."
show n3 clocks

say "Messages from n1 keep pulling n3's timestamps forward. Delay them, and n3 falls behind."
show n3 debug network --delay 400ms

# One write would be uncertain for only 300 ms, and the read would have to race
# it. With a steady writer there is such a write whenever the read arrives.
say "A client keeps writing through n1, so the newest version is always in n3's future."
while [ -e "$writing" ]; do
	yes "{\"key\": \"$key\", \"value\": \"tick-$$\"}" | head -n 5000 # one batch
done | kvctl n1 import - >/dev/null &
await prints "^tick-$$\$" n1 get "$key"

say "A read through n3 cannot tell if that write finished before it began, so it retries above it."
show n3 get "$key" --explain
expect "^retry 1: $key has a version" 'served by n1 \(leader\)' "^tick-$$\$"
