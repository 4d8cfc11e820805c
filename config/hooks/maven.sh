# Is sourced by shim.sh in a call of `mvn` or `mvnw`.

# Prints each report that was written during this call, after a line with the byte 1 and its path. Surefire cannot be
# told where to write, so the time of a file is what keeps an earlier run's report out.
print_reports() {
    : >"$call/ended"
    command -p find . \( -name .git -o -name node_modules -o -name '*classes' -o -name junitreports \) -prune -o \
        -type f -name 'TEST-*.xml' \( -path '*-reports/*' -o -path '*/test-results/*' \) \
        -newer "$call/environment" ! -newer "$call/ended" \
        -exec "$(command -pv awk)" 'FNR == 1 { printf "\001%s\n", FILENAME } { print }' {} +
}

maven_test() {
    begin_call maven "$@"
    . "$ordered_arguments"
    # Maven builds no module that depends on one with a failed test, unless it is told that the test does not matter.
    # The failures that it then leaves out of its exit code are put back below.
    set -- "$@" --fail-at-end -Dmaven.test.failure.ignore=true
    { "$real" "$@" --batch-mode -Dmaven.build.cache.enabled=false 2>&1; echo $? >"$call/exit"; } |
        command -p tee "$call/output"
    print_reports >"$call/reports"
    # The exit code cannot show that another plugin, such as a coverage threshold, has failed beside a test.
    command -p sed -n 's/^\[ERROR\] Failed to execute goal [^ :]*:\([^ :]*\):.*/\1/p' "$call/output" |
        command -p grep -Ev 'compiler|surefire|failsafe|kotlin|groovy|scala' >>"$watch/failed-linters"
    if command -p grep -Eq '<testsuite .*(errors|failures)="[1-9]' "$call/reports" ||
        command -p grep -Eq 'The forked VM terminated without|There was (a timeout|an error).* in the fork' "$call/output"; then
        echo 1 >"$call/exit"
    fi
    read -r status <"$call/exit"
    finish "${status:-1}"
}

runs_tests=
for word; do
    case $word in
        test | package | integration-test | verify | install | *surefire*:test | *failsafe*:integration-test)
            runs_tests=yes
            ;;
        -DskipTests | -DskipTests=true | -Dmaven.test.skip | -Dmaven.test.skip=true)
            runs_tests=
            break
            ;;
    esac
done
[ -n "$runs_tests" ] && maven_test "$@"
