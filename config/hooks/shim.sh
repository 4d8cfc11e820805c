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

# Takes the runner's name, and then its arguments. Sets `call` and `order` to this call's two folders.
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
    printf '%s\0' "$place/@$number" >>"$watch/index"
    printf '%s\0' "$name" "$@" >"$call/arguments"
    command -p env -0 >"$call/environment"
    stop_watching
}

run_call() {
    { "$real" "$@" 2>&1; echo $? >"$call/exit"; } | command -p tee "$call/output"
    read -r status <"$call/exit"
    finish "${status:-1}"
}

go_test() {
    begin_call go "$@"
    [ -d "$order" ] && . "$order/arguments.sh"
    "$real" list -m -f '{{.Path}} {{.Dir}}' >"$call/modules" 2>/dev/null
    shift
    for word; do
        shift
        [ "$word" = -failfast ] && ! [ -d "$order" ] || set -- "$@" "$word"
    done
    # With a count, Go takes no result from its cache. The command's own count comes later, and wins.
    run_call test -json -count=1 "$@"
}

cargo_test() {
    begin_call cargo "$@"
    [ -d "$order" ] && . "$order/arguments.sh"
    # The tests' names are read from Cargo's usual output, so the options that change its form are left out.
    is_a_value=
    is_attached=
    for word; do
        shift
        if [ -n "$is_a_value" ]; then
            is_a_value=
            continue
        fi
        case $word in
            --message-format | --format | --color) is_a_value=yes ;;
            --message-format=* | --format=* | --color=* | -q | --quiet | -v | -vv | --verbose) ;;
            --no-fail-fast | --nocapture | --no-capture) ;;
            test | t)
                set -- "$@" "$word"
                [ -n "$is_attached" ] || set -- "$@" --no-fail-fast --message-format=json
                is_attached=yes
                ;;
            *) set -- "$@" "$word" ;;
        esac
    done
    export CARGO_TERM_COLOR=never CARGO_TERM_QUIET=false CARGO_TERM_VERBOSE=false RUST_TEST_NOCAPTURE=0
    run_call "$@"
}

case $name in
    go)
        # Go takes -C only ahead of every other option, where ours would go.
        if [ "${1-}" = -C ] && [ "${3-}" = test ] || { [ "${1-}" = test ] && [ "${2-}" = -C ]; }; then
            [ "$1" = -C ] && folder=$2 || folder=${3-}
            cd "$folder" && shift 3 && set -- test "$@" || exit
        fi
        [ "${1-}" = test ] && go_test "$@"
        [ "${1-}" = vet ] && run_linter "go vet" "$@"
        ;;
    cargo)
        # Builds go to a cache, and a later step may look for them in their usual place.
        if [ -n "${CARGO_TARGET_DIR-}" ] && [ -e Cargo.toml ] && ! [ -e target ]; then
            command -p ln -s "$CARGO_TARGET_DIR" target 2>/dev/null
        fi
        for word; do
            case $word in
                [+-]*) ;;
                test | t) cargo_test "$@" ;;
                fmt | clippy) run_linter "cargo $word" "$@" ;;
                *) break ;;
            esac
        done
        ;;
    *)
        program=$name
        [ "${1-}" = -m ] && program=${2-}
        while read -r linter; do
            [ "$linter" = "$program" ] && is_a_linter=yes
        done <"$watch/hooks/linters.txt"
        [ -n "${is_a_linter-}" ] && run_linter "$program" "$@"
        ;;
esac
exec "$real" "$@"
