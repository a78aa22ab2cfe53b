#!/bin/sh
# A follower that is cut off serves reads within their staleness bound, and no others.
# shellcheck source=demos/lib.sh
. "$(dirname "$0")/lib.sh"

n2=$(container n2)
networks() { docker inspect -f '{{range $name, $_ := .NetworkSettings.Networks}}{{$name}}{{end}}' "$n2"; }
network=$(networks)
# Docker forgets the name by which the others find n2, unless it is given again.
heal() { [ -n "$(networks)" ] || docker network connect --alias n2 "$network" "$n2"; }

say "Write a value, and let it reach the follower n2."
show n1 put "$key" "before-$$"
replicated n2 "before-$$"

say "Disconnect n2's container from the network. The other two go on writing."
docker network disconnect "$network" "$n2"
show n1 put "$key" "during-$$"

say "n2 still answers a read that allows old data, and says how old it may be."
show n2 get "$key" --max-staleness 1h --local-only --explain
expect "^before-$$\$" 'served by n2 \(follower\)'

say "It refuses a current read, and one whose bound has passed."
unavailable n2 get "$key" # it tries for a second, which outlasts the next bound
unavailable n2 get "$key" --max-staleness 500ms --local-only

say "Reconnect it, and it catches up."
heal
first_answer n2 get "$key" --max-staleness 500ms --local-only --explain
expect "^during-$$\$" 'served by n2 \(follower\)'
