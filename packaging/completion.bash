# Bash completion for the opscope tools. Flags come from each tool's own --help.
# shellcheck shell=bash

_opscope_sessions() {
	local word dir=/var/lib/opscope previous=
	[ -d opscope_data ] && dir=opscope_data
	for word in "$@"; do
		[[ $word == --session-dir=* ]] && dir=${word#*=}
		[[ $word == --history ]] && dir=/var/lib/opscope-history
		[[ $previous == --session-dir ]] && dir=$word
		previous=$word
	done
	command ls -- "${dir/#\~/$HOME}/samples" 2>/dev/null
}

_opscope_events() {
	opctl --list-events 2>/dev/null | awk '/^  / { print $1 }'
}

_opscope_choices() {
	case $1 in
	--format=)
		case $2 in
		*optrace) echo text json xml chrome html ;;
		*opstat) echo text csv json ;;
		*opwhy) echo text json html prometheus ;;
		*ocount) echo text csv json xml html ;;
		*) echo text xml csv json folded pprof callgrind svg html ;;
		esac ;;
	--separate=) echo none lib kernel thread cpu all ;;
	--merge=) echo cpu tid tgid lib unitmask all ;;
	--sort=)
		case $2 in
		*opstat) echo cpu delay peak read written start name ;;
		*optop) echo self total name image memory disk ;;
		*) echo sample image app-name symbol debug vma ;;
		esac ;;
	--frames=) echo mixed all script native ;;
	--demangle=) echo none normal smart ;;
	--groups=) echo sched lock io ipc fault user all none ;;
	--export=) echo llvm bolt order ;;
	--cpus=) echo all auto ;;
	--preset=) echo service none ;;
	--unwind=) echo auto bpf dwarf fp ;;
	--color=) echo auto always never ;;
	--watch=) echo metrics memory io wait none ;;
	--by=) echo process command user unit container job cpu disk net filesystem cgroup ;;
	--group-by=)
		echo process command user unit container job
		[[ $2 == *optop ]] && echo application || echo cgroup host reason file waker ;;
	--protocol=) echo clickhouse pyroscope otlp ;;
	--mode=) echo count occurrence threshold: ;;
	--data=) echo variable mapping ;;
	--tree=) echo callers ;;
	--since= | --until=) echo now today yesterday mark: ;;
	esac | tr ' ' '\n'
}

_opscope() {
	local line=${COMP_LINE:0:COMP_POINT} words word start='' choices choice
	read -ra words <<<"$line"
	word=${line##*[[:space:]]}
	# Bash splits words at "=" and ":", and replaces only what follows the last of them.
	local kept=${word%"${word##*[=:]}"}

	case $word in
	--*=*) start=${word%%=*}= ;;
	[a-z]*:*) start=${word%%:*}: ;;
	esac
	[[ $line == *[[:space:]]-e[[:space:]]"$word" && $1 =~ (opctl|opcontrol|operf|ocount)$ ]] && start=-e
	case $start in
	--event= | --events= | event: | -e) choices=$(_opscope_events) ;;
	session: | session-exclude:) choices=$(_opscope_sessions "${words[@]}") ;;
	'') [[ $word == -* ]] && choices=$("$1" --help | sed -n 's/^  ... \(--[a-z-]*=\{0,1\}\).*/\1/p') ;;
	*) choices=$(_opscope_choices "$start" "$1") ;;
	esac
	[[ $start == -e ]] && start=
	[[ $word == *,* ]] && start=${word%,*},

	COMPREPLY=()
	while IFS= read -r choice; do
		[[ -n $choice && $start$choice == "$word"* ]] || continue
		choice=$start$choice
		printf -v choice %q "${choice#"$kept"}"
		COMPREPLY+=("${choice//\\,/,}")
	done <<<"$choices"
	[[ ${COMPREPLY[0]-} == *= ]] && compopt -o nospace 2>/dev/null
	return 0
}

complete -o default -F _opscope opctl opcontrol operf opimport opreport opannotate oparchive opgprof ocount ophelp optrace optop opfdo oppush opstat opwhy
