# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# Sourced by the scripts that run checks. Each check runs even if an earlier one failed.

passed=0 failed=0 skipped=0
failures=()

# record NAME STATUS PASSED FAILED SKIPPED [WHY]. A bad status is a failure, whatever the counts
# say. The first lines of WHY are repeated at the end, where a reader of a long log looks first.
record() {
	local name=$1 status=$2 bad=$4 why
	mapfile -t -n 8 why <<<"${6-}"
	((status == 0 || bad > 0)) || bad=1
	((bad == 0)) || failures+=("$name$([[ -z ${6-} ]] || printf '\n%.240s' "${why[@]/#/  }")")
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
	local output status=0
	announce "$1"
	output=$("${@:2}" 2>&1) || status=$?
	[[ -z $output ]] || echo "$output"
	record "$1" "$status" $((status == 0)) 0 0 "$(grep 'error:' <<<"$output" || echo "$output")"
}

# require NAME COMMAND...: counts only if it fails, which ends the run.
require() {
	announce "$1"
	"${@:2}" && return
	record "$1" 1 0 0 0
	finish
}

# failures_in REPORT: the name and the message of each test that failed.
failures_in() {
	/usr/bin/python3 - "$1" <<-'END'
		import sys, xml.etree.ElementTree as xml
		for case in xml.parse(sys.argv[1]).iter("testcase"):
		    for fault in case.findall("failure") + case.findall("error"):
		        print(f"{case.get('name')}:", *fault.get("message", "").split())
	END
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
	record "$1" "$status" $((all - bad - unrun)) "$bad" "$unrun" "$(failures_in "$2")"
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
	record "$1" "$status" "${counts[@]}" "$(sed -n '/^Failed: /,$ { $d; s/^Failed: //; p }' "$log")"
	rm "$log"
}

finish() {
	echo
	((failed == 0)) || printf 'Failed: %s\n' "${failures[@]}"
	echo "$passed passed, $failed failed, $skipped skipped"
	exit $((failed > 0))
}
