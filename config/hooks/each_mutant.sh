# Go or Cargo runs this in the place of a test program that has many mutants in it, and it tries each of them.
# It takes the runner's key, the program, and the program's arguments. `src/proof/mutation/switched.rs` reads the result.
#
# In the job's folder, `switch/tests` has a test's name on each line, and `switch/mutants` the number of a mutant and
# that of its function. A mutant that no test of this program reaches gets no line in `fates`.

runner=$1
program=$2
shift 2
watch=${0%/hooks/*}
reached=$watch/switch/$$
read -r limit seconds <"$watch/switch/limits"
cpu_limit=unlimited

give_up() {
    echo "0 void" >>"$watch/fates"
    exit 0
}

# Takes the number of a mutant, that of a test, and then the program's arguments.
run_test() {
    mutant=$1
    test=$2
    shift 2
    eval "name=\$name_$test"
    case $runner in
        go) set -- "$@" "-test.run=^$name\$" ;;
        *) set -- "$@" --exact "$name" ;;
    esac
    marker=/dev/null
    [ "$mutant" = 0 ] && marker=$reached/$test
    (
        ulimit -t "$cpu_limit"
        AUTOCODE_MUTANT=$mutant AUTOCODE_REACHED=$marker command -p timeout -s KILL "$limit" "$program" "$@"
    ) </dev/null >/dev/null 2>&1
}

command -p mkdir "$reached" || give_up
started=$(command -p date +%s)
count=0
while read -r name; do
    count=$((count + 1))
    eval "name_$count=\$name"
    run_test 0 "$count" "$@" || give_up
done <"$watch/switch/tests"
usual=$(($(command -p date +%s) - started))
# Where the whole batch has little time, a few mutants that wait must not use it up.
share=$((seconds / 8 > 10 * usual + 5 ? seconds / 8 : 10 * usual + 5))
[ "$share" -lt "$limit" ] && limit=$share
# A mutant that loops is stopped by the time that it computes for, which a busy machine does not use up.
cpu_limit=$((10 * usual * $(command -p getconf _NPROCESSORS_ONLN) + 5))

# The test that has caught the last mutant is the likeliest to catch the next.
killer=0
killers=
while read -r number function; do
    [ $(($(command -p date +%s) - started + 2 * limit)) -lt "$seconds" ] || give_up
    fate=
    tried=
    for marker in "$reached/$killer.$function" "$reached"/*."$function"; do
        [ -e "$marker" ] && [ "$marker" != "$tried" ] || continue
        tried=${tried:-$marker}
        test=${marker##*/}
        run_test "$number" "${test%.*}" "$@"
        case $? in
            0) fate=survived && continue ;;
            137) fate=timeout ;;
            *) fate=caught ;;
        esac
        killer=$test
        case "$killers " in *" $killer "*) ;; *) killers="$killers $killer" ;; esac
        break
    done
    [ -z "$fate" ] || echo "$number $fate" >>"$watch/fates"
done <"$watch/switch/mutants"

# Tests that a mutant has left something in the way of would seem to catch every later one.
for killer in $killers; do
    run_test 0 "$killer" "$@" || give_up
done
echo "0 whole" >>"$watch/fates"
