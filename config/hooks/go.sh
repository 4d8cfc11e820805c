# Is sourced by shim.sh in a call of `go`.

go_test() {
    shift
    build_if_told test -exec=true -count=1 "$@"
    set -- test "$@"
    begin_call go "$@"
    . "$ordered_arguments"
    "$real" list -m -f '{{.Path}} {{.Dir}}' >"$call/modules" 2>/dev/null
    shift
    for word; do
        shift
        [ "$word" = -failfast ] && ! [ -d "$order" ] || set -- "$@" "$word"
    done
    # With a count, Go takes no result from its cache. The command's own count comes later, and wins.
    run_call test -json -count=1 "$@"
}

# Go takes -C only ahead of every other option, where ours would go.
if [ "${1-}" = -C ] && [ "${3-}" = test ] || { [ "${1-}" = test ] && [ "${2-}" = -C ]; }; then
    [ "$1" = -C ] && folder=$2 || folder=${3-}
    cd "$folder" && shift 3 && set -- test "$@" || exit
fi
[ "${1-}" = test ] && go_test "$@"
[ "${1-}" = vet ] && run_linter "go vet" "$@"
