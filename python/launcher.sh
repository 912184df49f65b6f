#!/bin/sh
# The `lamella` that pip puts on PATH. It becomes the package's own program, with no Python in between. One
# wheel serves every Python, so the way from here to the package is known only now.
here=$(readlink -f -- "$0")
here=${here%/*}
for site in "$here"/../lib*/python3*/*-packages "$here"/..; do
    if [ -d "$site/lamella-@PROJECT_VERSION@.dist-info" ] && [ -x "$site/lamella/libexec/lamella" ]; then
        exec "$site/lamella/libexec/lamella" "$@"
    fi
done
exec python3 -m lamella "$@"
