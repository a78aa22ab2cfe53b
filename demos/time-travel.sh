#!/bin/sh
# Read a key as it was, after it has been changed and deleted.
# shellcheck source=demos/lib.sh
. "$(dirname "$0")/lib.sh"

say "Every write prints its timestamp."
show n1 put "$key" red
red=$out
show n1 put "$key" blue
blue=$out

say "Delete the key, and it is gone from the present."
show n1 del "$key"
exits 3 n1 get "$key"

say "Any node can still read it as of either write."
show n2 get "$key" --at "$red"
expect '^red$'
show n3 get "$key" --at "$blue"
expect '^blue$'

say "Its history lists the deletion and both versions."
show n1 history "$key" --limit 3
expect deleted "$blue.*blue" "$red.*red"
