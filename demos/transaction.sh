#!/bin/sh
# A transfer between two ranges is all or nothing, and lands at one timestamp.
# shellcheck source=demos/lib.sh
. "$(dirname "$0")/lib.sh"

# txn CODE NODE LINE... shows a transaction, and checks its exit code.
txn() {
	want=$1 node=$2 code=0
	shift 2
	out=$(printf '%s\n' "$@" | kvctl "$node" txn 2>&1) || code=$?
	printf "%s\$ kvctl txn <<END\n" "$node"
	printf '%s\n' "$@" END "$out"
	[ "$code" = "$want" ] || fail "the exit code is $code, not $want"
}

ada=$key/ada bob=$key/bob

say "Two accounts, in ranges whose leaders' clocks are 300 ms apart."
show n2 split "$bob"
await capture n2 transfer "$bob" n3
txn 0 n2 "put $ada 100" "put $bob 0" commit

say "A transfer commits in one round, at one timestamp in both ranges."
txn 0 n2 "expect $ada 100" "incr $ada -30" "incr $bob 30" commit
landed=$out
show n3 get "$key/" --prefix --at "$landed"
expect 'ada.70$' 'bob.30$'

say "The same again fails its expectation, and changes neither."
txn 4 n2 "incr $bob 30" "expect $ada 100" "incr $ada -30" commit
show n1 history "$key/" --prefix --from "$landed"
[ -z "$out" ] || fail "something was written"

say "The replicas of every range agree."
show n1 verify
