# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# Sourced by the scripts that run checks. Each check runs even if an earlier one failed.

passed=0 failed=0 skipped=0
failures=()

# record NAME STATUS PASSED FAILED SKIPPED. A bad status is a failure, whatever the counts say.
record() {
	local name=$1 status=$2 bad=$4
	((status == 0 || bad > 0)) || bad=1
	((bad == 0)) || failures+=("$name")
	passed=$((passed + $3)) failed=$((failed + bad)) skipped=$((skipped + $5))
}

announce() {
	printf '\n== %s (at %d s)\n' "$1" "$SECONDS"
}

# quietly COMMAND...: shows the output only if the command fails.
quietly() {
	local output
	output=$("$@" 2>&1) && return
	echo "$output"
	return 1
}

# check NAME COMMAND...: counts as one test.
check() {
	local status=0
	announce "$1"
	"${@:2}" || status=$?
	record "$1" "$status" $((status == 0)) 0 0
}

# require NAME COMMAND...: counts only if it fails, which ends the run.
require() {
	announce "$1"
	"${@:2}" && return
	record "$1" 1 0 0 0
	finish
}

# suite NAME REPORT COMMAND...: counts the tests in the JUnit REPORT that the command writes.
suite() {
	local status=0 all bad unrun
	announce "$1"
	rm -f "$2"
	"${@:3}" || status=$?
	all=$(grep -so '<testcase ' "$2" | wc -l)
	bad=$(grep -soE '<(failure|error)[ />]' "$2" | wc -l)
	unrun=$(grep -so '<skipped[ />]' "$2" | wc -l)
	((all > 0)) || status=1
	record "$1" "$status" $((all - bad - unrun)) "$bad" "$unrun"
}

# include NAME COMMAND...: adds the totals of another script that ends with `finish`.
include() {
	local log status counts=(0 0 0)
	announce "$1"
	log=$(mktemp)
	"${@:2}" | tee "$log"
	status=${PIPESTATUS[0]}
	if [[ $(tail -n 1 "$log") =~ ^([0-9]+)\ passed,\ ([0-9]+)\ failed,\ ([0-9]+)\ skipped$ ]]; then
		counts=("${BASH_REMATCH[@]:1}")
	else
		status=1
	fi
	rm "$log"
	record "$1" "$status" "${counts[@]}"
}

finish() {
	echo
	((failed == 0)) || printf 'Failed: %s\n' "${failures[@]}"
	echo "$passed passed, $failed failed, $skipped skipped"
	exit $((failed > 0))
}
