# shellcheck shell=sh
# What the demos share. Sourcing it waits for the cluster and has n1 lead $key.
set -eu
cd "$(dirname "$0")/.."

# The demos write nothing else.
key=demo/$(basename "$0" .sh)

say() { printf '\n# %s\n' "$*"; }

fail() {
	printf 'FAILED: %s\n' "$*" >&2
	exit 1
}

container() { eval "echo \"\$container_$1\""; }

# kvctl NODE ARGS... runs kvctl in a node's container, against that node alone.
kvctl() (
	id=$(container "$1")
	shift
	docker exec -i "$id" kvctl "$@"
)

# capture NODE ARGS... keeps all that kvctl prints in $out. Docker delivers the
# two streams in either order, so standard output is held until the end.
capture() {
	out=$(
		exec 2>&1
		code=0
		value=$(kvctl "$@" </dev/null) || code=$?
		printf %s "$value"
		exit "$code"
	)
}

# transcript NODE ARGS... prints the last command and its output.
transcript() (
	node=$1
	shift
	printf '%s$ kvctl %s\n%s\n' "$node" "$*" "$out"
)

# exits CODE NODE ARGS... shows a command, and checks its exit code.
exits() {
	want=$1 code=0
	shift
	capture "$@" || code=$?
	transcript "$@"
	[ "$code" = "$want" ] || fail "the exit code is $code, not $want"
}

show() { exits 0 "$@"; }

# unavailable NODE ARGS... shows a command that must be refused. kvctl retries until its timeout.
unavailable() { exits 5 "$@" --timeout 1s; }

matches() { printf '%s\n' "$out" | grep -Eq -- "$1"; }

# expect PATTERN... checks the last command's output.
expect() {
	for pattern; do
		matches "$pattern" || fail "no line matches: $pattern"
	done
}

# prints PATTERN NODE ARGS... is a condition for await.
prints() {
	pattern=$1
	shift
	capture "$@" && matches "$pattern"
}

# await COMMAND... repeats a command until it succeeds.
await() {
	deadline=$(($(date +%s) + 60))
	until "$@"; do
		[ "$(date +%s)" -lt "$deadline" ] || fail "waited a minute for: $*; the last output was: ${out-}"
		sleep 0.1
	done
}

# first_answer NODE ARGS... repeats a command while it is refused, and shows the first answer.
first_answer() {
	await capture "$@"
	transcript "$@"
}

# whole holds when every node sees all three serving.
whole() {
	for node in n1 n2 n3; do
		capture "$node" status --timeout 2s && [ "$(printf '%s\n' "$out" | grep -c ' serving ')" = 3 ] || return 1
	done
}

# replicated NODE VALUE waits until a node's own copy of $key has the value.
replicated() { await prints "^$2\$" "$1" get "$key" --max-staleness 1h --local-only; }

# A demo redefines heal to undo its fault. It runs however the demo ends, so it
# must be safe before the fault and after it has been undone.
heal() { :; }

finish() {
	status=$?
	trap '' HUP INT PIPE TERM
	heal >/dev/null
	await whole
	exit "$status"
}

if [ -z "${COMPOSE-}" ]; then
	COMPOSE=docker-compose
	if docker compose version >/dev/null 2>&1; then COMPOSE='docker compose'; fi
fi
for node in n1 n2 n3; do
	id=$($COMPOSE ps -q "$node")
	[ "$(docker inspect -f '{{.State.Running}}' "$id" 2>/dev/null)" = true ] ||
		fail "$node is not running; start the cluster with: $COMPOSE up -d"
	eval "container_$node=\$id"
done
await whole
# A move that balancing has already ordered can undo the first transfer.
for _ in 1 2; do await capture n1 transfer "$key" n1; done
trap finish EXIT
trap 'exit 1' HUP INT PIPE TERM
