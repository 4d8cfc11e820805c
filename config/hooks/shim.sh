#!/bin/sh
# Stands on PATH under the name of each program that is watched, and runs the real one.
# `src/proof/command_hooks/mod.rs` describes the folder that AUTOCODE_WATCH names.

name=${0##*/}
shims=${0%/*}
real=
other_folders=
old_separators=$IFS
IFS=:
set -f
for folder in $PATH; do
    [ "$folder" = "$shims" ] && continue
    other_folders=${other_folders:+$other_folders:}$folder
    [ -z "$real" ] && [ -f "$folder/$name" ] && [ -x "$folder/$name" ] && real=$folder/$name
done
set +f
IFS=$old_separators
# A wrapper in the project has handed its call over, as wrappers.sh has told it to.
recorded_name=$name
case /${AUTOCODE_WRAPPER-} in
    "/$name") real=./$name recorded_name=./$name ;;
    */"$name") real=$AUTOCODE_WRAPPER recorded_name=$AUTOCODE_WRAPPER ;;
esac
unset AUTOCODE_WRAPPER
if [ -z "$real" ]; then
    echo "$name: not found" >&2
    exit 127
fi
# A version manager's own shim may look on PATH for the next program of its name, and find this one again.
[ "${AUTOCODE_SHIMMED-}" = "$$ $name" ] && PATH=$other_folders
export AUTOCODE_SHIMMED="$$ $name"

watch=${AUTOCODE_WATCH-}
[ -n "$watch" ] || exec "$real" "$@"

# The command may have set these variables for itself, and so dropped the hooks.
case ":${PYTHONPATH-}:" in
    *":$watch/hooks:"*) ;;
    *) export PYTHONPATH="$watch/hooks${PYTHONPATH:+:$PYTHONPATH}" ;;
esac
case ${NODE_OPTIONS-} in
    *"$watch/hooks/node_watch.cjs"*) ;;
    *) export NODE_OPTIONS="--require \"$watch/hooks/node_watch.cjs\"${NODE_OPTIONS:+ $NODE_OPTIONS}" ;;
esac

# Whatever a runner or a linter starts is part of its own work, and is not watched.
stop_watching() {
    unset AUTOCODE_WATCH AUTOCODE_FIRST_CALL AUTOCODE_SHIMMED
    PATH=$other_folders
}

finish() {
    [ -e "$watch/keep-going" ] && exit 0
    exit "$1"
}

# Takes the name of a linter, and then the real program's arguments.
run_linter() {
    linter=$1
    shift
    [ -e "$watch/selective" ] && exit 0
    stop_watching
    "$real" "$@" && exit 0
    status=$?
    echo "$linter" >>"$watch/failed-linters"
    finish "$status"
}

# Takes the arguments with which the real program builds its tests and runs none. Returns unless that is what is wanted.
build_if_told() {
    [ -e "$watch/build-only" ] || return 0
    stop_watching
    "$real" "$@"
    exit 0
}

# Takes the runner's key, and then the program's arguments. Sets `call` and `order` to this call's two folders, and
# `ordered_arguments` to a script that puts the order's arguments, if there is one, in place of the caller's.
begin_call() {
    place=$1$(pwd -P)
    shift
    number=${AUTOCODE_FIRST_CALL:-1}
    command -p mkdir -p "$watch/calls/$place" || exit
    until command -p mkdir "$watch/calls/$place/@$number" 2>/dev/null; do
        [ -d "$watch/calls/$place/@$number" ] || exit
        number=$((number + 1))
    done
    call=$watch/calls/$place/@$number
    order=$watch/orders/$place/@$number
    [ -e "$watch/selective" ] && ! [ -d "$order" ] && exit 0
    ordered_arguments=/dev/null
    [ -d "$order" ] && ordered_arguments=$order/arguments.sh
    printf '%s\0' "$place/@$number" >>"$watch/index"
    printf '%s\0' "$recorded_name" "$@" >"$call/arguments"
    command -p env -0 >"$call/environment"
    stop_watching
}

# Runs the real program with these arguments, keeps its output in `$call/output`, and does not return.
run_call() {
    { "$real" "$@" 2>&1; echo $? >"$call/exit"; } | command -p tee "$call/output"
    read -r status <"$call/exit"
    finish "${status:-1}"
}

# Takes a list of flags, a list of options that have a value, and then the caller's arguments. Prints a command for
# `eval` that drops those from the arguments.
without() {
    flags=" $1 " valued=" $2 "
    shift 2
    position=0 is_a_value=
    printf 'set --'
    for word; do
        position=$((position + 1))
        [ -n "$is_a_value" ] && is_a_value= && continue
        case $word in
            -*)
                case $valued in *" $word "*) is_a_value=yes ;; esac
                case $flags$valued in *" ${word%%=*} "*) continue ;; esac
                ;;
        esac
        printf ' "${%d}"' "$position"
    done
}

# The runners that this program may be a call of. Each one's script falls through if it is not.
[ -f "$watch/hooks/programs/$name" ] && . "$watch/hooks/programs/$name"

program=$name
[ "${1-}" = -m ] && program=${2-}
while read -r linter; do
    [ "$linter" = "$program" ] && is_a_linter=yes
done <"$watch/hooks/linters.txt"
[ -n "${is_a_linter-}" ] && run_linter "$program" "$@"
exec "$real" "$@"
