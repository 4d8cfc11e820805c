expect() {
    [ "$(sh leap.sh "$1")" = "$2" ] || { echo "FAIL $1: expected $2"; exit 1; }
    echo "ok $1 $2"
}
expect 2023 no
expect 2024 yes
