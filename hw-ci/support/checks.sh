# shellcheck shell=bash
# Many short jobs at once on the hosts of lab.sh, for scripts to source after it.

AT_ONCE=8
# What the next check is to find, for its function to read and for a failure to show.
expected=()
checks=0

# A hundred logins would take most of the time, and hw-ci/hosts tries ssh.
launch_without_ssh() {
    # shellcheck disable=SC2016,SC2154  # lab.sh sets lab_sshd.
    {
        echo '#!/bin/bash'
        declare -p lab_sshd
        echo 'exec nsenter --target "${lab_sshd[$1]}" --net --uts --mount sh -c "exec ${*:2}"'
    } >"$LAB/enter"
    chmod +x "$LAB/enter"
    export WEFT_SSH=$LAB/enter
}

# Usage: check FUNCTION [WORD...]     It runs in the background, in a directory of its own.
# A failure shows the files `report` and `status` there.
check() {
    while (($(jobs -rp | wc -l) >= AT_ONCE)); do wait -n || :; done
    mkdir "check$((++checks))"
    (
        cd "check$checks" || exit
        if "$@" >log 2>&1; then
            echo "ok   $*" && touch passed
        else
            echo "FAIL $*"$'\n'"$(printf 'expected: %s\n' "${expected[@]}" | cat - log report status 2>/dev/null | sed 's/^/     /')"
        fi
    ) &
}

# Waits for all checks, and fails unless all have passed.
verdict() {
    local passed
    while [[ $(jobs -rp) ]]; do wait -n || :; done
    passed=$(find . -name passed | wc -l)
    echo "$passed passed, $((checks - passed)) failed"
    ((passed == checks))
}
