# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# Completion for numadrain. Commands and options come from its --help, so none can be forgotten.

_numadrain_offer() {
	mapfile -t COMPREPLY < <(compgen -W "$1" -- "$cur")
}

_numadrain() {
	# shellcheck disable=SC2034 # _init_completion sets them all
	local cur prev words cword split place help
	_init_completion -s || return

	if ((cword == 1)); then
		_numadrain_offer "--help --version $("$1" --help | sed -nE 's/^  ([a-z]+) .*/\1/p')"
		return
	fi
	for ((place = 2; place < COMP_CWORD; place++)); do
		if [[ ${words[1]} == record && ${COMP_WORDS[place]} == -- ]]; then
			_command_offset $((place + 1))
			return
		fi
	done

	[[ ${words[1]} =~ ^[a-z]+$ ]] && help=$("$1" "${words[1]}" --help 2>/dev/null) || return
	local value=
	if [[ $prev =~ ^--?[a-z-]+$ && $help =~ \ $prev(,\ --[a-z-]+)?\ ([A-Z]+) ]]; then
		value=${BASH_REMATCH[2]}
	fi

	case $value in
	FILE) _filedir ;;
	DIR | OUT | PATH) _filedir -d ;;
	FORMAT) _numadrain_offer "text jsonl chrome" ;;
	TYPE) _numadrain_offer "${help#*Context types:}" ;;
	?*) ;;
	*)
		if [[ $cur == -* ]]; then
			_numadrain_offer "$(sed -nE 's/^ {2,6}(-., )?(--[a-z-]+).*/\2/p' <<<"$help")"
			return
		fi
		case ${words[1]} in
		cat | stats) _filedir dat ;;
		gather | recover | report) _filedir -d ;;
		record) _numadrain_offer -- ;;
		esac
		;;
	esac
} && complete -F _numadrain numadrain
