# Is sourced by shim.sh in a call of `gradle` or `gradlew`.

runs_tests=
previous=
for word; do
    case "$previous $word" in
        "-x test" | "--exclude-task test")
            runs_tests=
            break
            ;;
        "-x "* | "--exclude-task "*) ;;
        *)
            case ${word##*:} in
                -* | compile* | clean* | *Classes) ;;
                test* | *Test | *Tests | check | build) runs_tests=yes ;;
            esac
            ;;
    esac
    previous=$word
done

# A daemon that is running already is outside the check, and would outlive it.
eval "$(without '--daemon --no-daemon' '' "$@")"
set -- --no-daemon "$@"

if [ -n "$runs_tests" ]; then
    begin_call gradle "$@"
    . "$ordered_arguments"
    # A configuration that comes from the cache has no listener.
    eval "$(without '--build-cache --no-build-cache --configuration-cache --continue --fail-fast' '' "$@")"
    run_call "$@" --continue --init-script "$watch/hooks/gradle_report.gradle" "-Dautocode.report=$call/report" \
        --build-cache "-Dautocode.cache=$AUTOCODE_CACHE/gradle" \
        -Dorg.gradle.configuration-cache=false -Dorg.gradle.unsafe.configuration-cache=false
fi
