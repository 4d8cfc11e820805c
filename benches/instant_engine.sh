# A command engine that does next to nothing, so that a run's time is the runner's.
set -f
IFS='"'
set -- $(grep -oE '"(role|binding)":"[a-z_0-9]+')
unset IFS
role=${4%?} binding=$7
check='test -f done.txt'
pass='"result": "PASS", "evidence": "seen"'
case $role in
planner)
    report='"contract": {"outcome": "done.txt exists", "acceptance_criteria": [{"id": "C1", "criterion": "It exists"}],
        "milestones": [{"id": "M1", "outcome": "Add it", "criteria": ["C1"], "affected_paths": ["done.txt", "notes"],
        "validation_plan": ["'$check'"]}]}' ;;
plan_reviewer) report='"verdict": "ACCEPT"' ;;
builder)
    echo done >done.txt
    # In a project that has this folder, each run's change is its own.
    [ -d notes ] && echo note >"$(mktemp notes/XXXXXXXX.txt)"
    report='"status": "DONE", "summary": "Added"' ;;
tester)
    echo '{"type": "tool_start", "id": "1", "command": "'"$check"'"}'
    $check
    echo '{"type": "tool_end", "id": "1", "exit_code": '$?'}'
    report='"verdict": "PASS", "criteria": [{"id": "C1", '$pass'}], "flow": {'$pass'},
        "checks": [{"command": "'$check'", "exit_code": 0}]' ;;
*) report='"decision": "COMPLETE", "reason": "Met"' ;;
esac
# Unquoted, so that its lines are joined.
echo '{"type": "report", "report": {"binding": "'"$binding"'",' $report '}}'
