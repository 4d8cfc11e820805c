# Is sourced at the top of the tree. A project calls `./mvnw` or `./gradlew` by its path, which no shim on PATH can
# catch. So the copy of each wrapper gets a line that hands the call to the shim, which then runs the wrapper itself.
# $1 is the job's folder, and its file `wrappers` lists them.

hand_over='[ -z "${AUTOCODE_WATCH-}" ] || [ "${AUTOCODE_SHIMMED-}" = "$$ ${0##*/}" ] ||'
hand_over=$hand_over' AUTOCODE_WRAPPER=$0 exec "$AUTOCODE_WATCH/shims/${0##*/}" "$@"'
while IFS= read -r wrapper; do
    [ -f "./$wrapper" ] && ! [ -L "./$wrapper" ] || continue
    command -p ln -sf ../hooks/shim.sh "$1/shims/${wrapper##*/}"
    text=$(command -p head -n 1 "./$wrapper" && printf '%s\n' "$hand_over" && command -p tail -n +2 "./$wrapper") &&
        printf '%s\n' "$text" >"./$wrapper" && command -p chmod +x "./$wrapper"
done <"$1/wrappers"
