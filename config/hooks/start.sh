# Is sourced at the top of the tree, ahead of the project's command, and puts the hooks in place.
# $1 is the job's folder. $2 is the tree's own copy of the project's virtualenv, if it has one.

export AUTOCODE_WATCH="$1"

# A program that is not installed gets no shim, since a command may ask whether it is there.
watched="node poetry py.test pytest python python3 uv"
for program in "$1"/hooks/programs/*; do
    watched="$watched ${program##*/}"
done
while read -r linter; do
    watched="$watched $linter"
done <"$1/hooks/linters.txt"
if command -p chmod +x "$1/hooks/shim.sh" && command -p mkdir "$1/shims"; then
    for name in $watched; do
        command -v "$name" >/dev/null && command -p ln -s ../hooks/shim.sh "$1/shims/$name"
    done
fi 2>/dev/null

. "$1/hooks/wrappers.sh"

# A command that sets PYTHONPATH, and names the virtualenv's Python by its path, gets past the other two ways in.
for packages in "./$2"/lib/python*/site-packages; do
    [ -n "$2" ] && [ -d "$packages" ] || continue
    echo 'import os, sys; _w = os.environ.get("AUTOCODE_WATCH"); _w and (sys.path.append(_w + "/hooks"), __import__("autocode_start"))' \
        >"$packages/autocode_watch.pth"
done

export PATH="$1/shims:$PATH"
export PYTHONPATH="$1/hooks${PYTHONPATH:+:$PYTHONPATH}"
export NODE_OPTIONS="--require \"$1/hooks/node_watch.cjs\"${NODE_OPTIONS:+ $NODE_OPTIONS}"
command -p env -0 >"$1/first-environment" 2>/dev/null
