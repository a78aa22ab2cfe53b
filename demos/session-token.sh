#!/bin/sh
# A session token gives read-your-writes on another node.
# shellcheck source=demos/lib.sh
. "$(dirname "$0")/lib.sh"

heal() { kvctl n2 debug network </dev/null; }

say "Write a value, let it reach the follower n2, and then hold n2 back."
show n1 put "$key" "old-$$"
replicated n2 "old-$$"
show n2 debug network --isolate

say "Write again through n1. The reply carries a session token."
show n1 put "$key" "new-$$" -w json
token=$(printf '%s\n' "$out" | sed 's/.*"token": *"\([^"]*\)".*/\1/')

say "Without the token, a stale read on n2 misses our own write."
show n2 get "$key" --max-staleness 1h
expect "^old-$$\$"

say "With it, n2 would rather not answer than answer with the old value."
unavailable n2 get "$key" --max-staleness 1h --token "$token"

say "Once n2 hears from the leader again, it serves our write from its own copy."
show n2 debug network
first_answer n2 get "$key" --max-staleness 1h --token "$token" --local-only --explain
expect "^new-$$\$" 'served by n2 \(follower\)'
