# Is sourced by shim.sh in a call of `cargo`.

cargo_test() {
    case " $* " in
        *" -- "*) build_if_told "$@" --list ;;
        *) build_if_told "$@" --no-run ;;
    esac
    begin_call cargo "$@"
    . "$ordered_arguments"
    # The tests' names are read from Cargo's usual output, so the options that change its form are left out.
    eval "$(without '-q --quiet -v -vv --verbose --no-fail-fast --nocapture --no-capture' \
        '--message-format --format --color' "$@")"
    is_attached=
    for word; do
        shift
        set -- "$@" "$word"
        case $word in
            test | t)
                [ -n "$is_attached" ] || set -- "$@" --no-fail-fast --message-format=json
                is_attached=yes
                ;;
        esac
    done
    export CARGO_TERM_COLOR=never CARGO_TERM_QUIET=false CARGO_TERM_VERBOSE=false RUST_TEST_NOCAPTURE=0
    run_call "$@"
}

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
