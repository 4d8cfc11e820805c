# A command engine for a plan whose milestones each write one file. It takes the plan's file and a Builder's seconds.
set -f
plan=$1 seconds=$2
IFS='"'
set -- $(grep -oE '"(role|binding)":"[a-z_0-9]+"|"milestone_ids":\[[^]]*\],"criteria":\[[^]]*\]' | tr -d '\n')
unset IFS
role=$4 binding=$8
pass='"result": "PASS", "evidence": "seen"'
case $role in
planner) report="\"contract\": $(cat "$plan")" ;;
plan_reviewer) report='"verdict": "ACCEPT"' ;;
builder) sleep "$seconds"; echo done >"${12}"; report='"status": "DONE", "summary": "Added"' ;;
tester)
    results=
    for word; do
        case $word in C[0-9]*) results="$results${results:+,} {\"id\": \"$word\", $pass}" ;; esac
    done
    report="\"verdict\": \"PASS\", \"criteria\": [$results], \"flow\": {$pass}" ;;
*) report='"decision": "COMPLETE", "reason": "Met"' ;;
esac
echo "{\"type\": \"report\", \"report\": {\"binding\": \"$binding\", $report}}"
