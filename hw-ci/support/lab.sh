# shellcheck shell=bash
# Three hosts on one machine, for scripts to source. It needs root.
#
#     source "$(dirname "$0")/support/lab.sh"
#     lab_enter "$@"       # runs the calling script again, from its start, in private namespaces
#     lab_start            # or `lab_start 6` for IPv6 only
#     on node1 mpiexec --host node1,node2,node3 hostname
#
# Host nodeN has its own network, name, mounts and sshd. Its eth0, 10.77.0.N or fd77::N, leads to
# the port `nodeN` of the bridge `switch`. Its docker0 has the same address everywhere and leads
# nowhere. All hosts share $LAB, and each has its own $LAB/local. The kernel removes all of this,
# processes included, when the script ends.

LAB=/run/lab
LAB_HOSTS=(node1 node2 node3)
declare -A lab_sshd

lab_enter() {
    if [[ ${INSIDE_LAB:-} != "$0" ]]; then
        ((EUID == 0)) || { echo "$0 needs root, to make namespaces" >&2 && exit 1; }
        "$(dirname "${BASH_SOURCE[0]}")/../need" iproute2 nftables openssh-client openssh-server
        INSIDE_LAB=$0 exec unshare --net --mount --pid --fork --kill-child --mount-proc "$0" "$@"
    fi
    # The first process of a namespace gets only the signals that it handles.
    trap 'exit 130' INT TERM
    mount -t tmpfs -o mode=755 lab /run
    mkdir -p /run/sshd "$LAB/local"
    touch "$LAB/hosts"
    mount --bind "$LAB/hosts" /etc/hosts
    ssh-keygen -q -t ed25519 -N '' -f "$LAB/host-key"
    ssh-keygen -q -t ed25519 -N '' -f "$LAB/user-key"
    echo "* $(<"$LAB/host-key.pub")" >"$LAB/known-hosts"
    printf '%s\n' "IdentityFile $LAB/user-key" "UserKnownHostsFile $LAB/known-hosts" \
        "IdentityAgent none" "BatchMode yes" "KexAlgorithms curve25519-sha256" >"$LAB/ssh-config"
    # Each login first runs $LAB/local/profile, if its host has one.
    # shellcheck disable=SC2016
    printf '%s\n' "HostKey $LAB/host-key" "AuthorizedKeysFile $LAB/user-key.pub" "PidFile none" \
        "StrictModes no" "PasswordAuthentication no" "SetEnv HOME=$LAB/local" \
        "ForceCommand test ! -f $LAB/local/profile || . $LAB/local/profile;"' eval "exec $SSH_ORIGINAL_COMMAND"' \
        >"$LAB/sshd-config"
    export WEFT_SSH="ssh -F $LAB/ssh-config"
    ip link set lo up
    ip link add name switch up type bridge
}

# Usage: lab_start [4|6]
lab_start() {
    local family=${1:-4} host address
    echo "127.0.0.1 localhost" >"$LAB/hosts"
    for host in "${LAB_HOSTS[@]}"; do
        ip netns add "$host"
        ip link add name "$host" up master switch type veth peer name eth0 netns "$host"
        ip -n "$host" link add name docker0 up type veth peer name nowhere
        if ((family == 4)); then
            address=10.77.0.${host#node}
            ip -n "$host" address add "$address/24" dev eth0
            ip -n "$host" address add 172.17.0.1/16 dev docker0
        else
            address=fd77::${host#node}
            ip -n "$host" address add "$address/64" dev eth0 nodad
            ip -n "$host" address add fd17::1/64 dev docker0 nodad
        fi
        printf 'link set %s up\n' lo eth0 nowhere | ip -n "$host" -batch -
        echo "$address $host" >>"$LAB/hosts"
        mkdir -p "$LAB/$host"
        # shellcheck disable=SC2016
        ip netns exec "$host" unshare --uts sh -c 'hostname "$1" && mount --bind "$2/$1" "$2/local" &&
            exec /usr/sbin/sshd -D -f "$2/sshd-config" -E "$2/$1.log"' sh "$host" "$LAB" &
        lab_sshd[$host]=$!
        disown
    done
    for host in "${LAB_HOSTS[@]}"; do
        within 10 lab_listens "$host" || { cat "$LAB/$host.log" >&2 && return 1; }
    done
}

lab_listens() {
    [[ -n $(ss -N "$1" -Hltn 'sport = 22') ]]
}

lab_stop() {
    local host
    for host in "${LAB_HOSTS[@]}"; do
        ip netns pids "$host" | xargs -r kill -KILL 2>/dev/null || :
        ip link delete "$host"
        ip netns delete "$host"
    done
}

# Usage: on HOST COMMAND...
on() {
    nsenter --target "${lab_sshd[$1]}" --net --uts --mount env -C "$PWD" "${@:2}"
}

# Usage: within SECONDS COMMAND...     Repeats the command until it succeeds.
within() {
    local end=$((${EPOCHREALTIME//[.,]/} + $1 * 1000000))
    until "${@:2}"; do
        ((${EPOCHREALTIME//[.,]/} < end)) || return 1
        sleep 0.05
    done
}
