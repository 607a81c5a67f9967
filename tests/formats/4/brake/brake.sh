#!/bin/sh
# omcd's brake: a Claude Code hook that holds a session, or ends its turn, while a marker says so.
#
#     brake.sh EVENT SECONDS    as a hook; a pause that lasts SECONDS ends the turn
#     brake.sh start PID        prints what tells a process from a later one with its pid
#
# Whatever goes wrong here, it exits 0.

start_of() {
    if [ -d /proc/self ]; then
        read -r boot </proc/sys/kernel/random/boot_id
        read -r stat <"/proc/$1/stat" || return
        # The second field, the program's name, may hold anything.
        # shellcheck disable=SC2086
        set -- ${stat##*) }
        [ "$1" = Z ] || echo "$boot:${20}"
    else
        LC_ALL=C TZ=UTC ps -o lstart= -p "$1"
    fi
}

# Fails if there is no marker, if omcd is no longer installed, or if the marker is another's.
read_marker() {
    [ -e "$folder/omcd" ] && {
        read -r kind && read -r action && read -r session && read -r start &&
            read -r unattended_limit && read -r at && read -r offset &&
            IFS= read -r transcript
    } <"$marker" && [ -n "$start" ] && [ "$start" = "$(start_of "$CLAUDE_PID")" ]
}

# A call that is not also denied would still run.
halt() {
    printf '{"continue":false,"stopReason":"%s"' "$1"
    if [ "$event" = PreToolUse ]; then
        printf ',"hookSpecificOutput":{"hookEventName":"PreToolUse","permissionDecision":"deny"'
        printf ',"permissionDecisionReason":"%s"}' "$1"
    fi
    echo '}'
    exit 0
}

field() {
    printf '%s\n' "$input" | sed -n "s/.*\"$1\": *\"\([A-Za-z0-9_@-]*\)\".*/\1/p"
}

# Word from a background task begins a turn too, and only the transcript tells it from a prompt.
has_been_prompted() {
    [ "${CLAUDE_CODE_SESSION_ID:-$session}" = "$session" ] || return 0
    sleep 0.3 # A line takes a moment to reach the disk.
    tail -c "+$((offset + 1))" "$transcript" |
        grep -E '"promptSource": ?"(typed|queued|sdk)"|"origin": ?[{]"kind": ?"human"' |
        sed -n 's/.*"timestamp": *"\([^"]*\)".*/\1/p' |
        awk -v at="$at" '$0 > at { found = 1 } END { exit !found }'
}

daemon_runs() {
    daemon=$(sed -n 's/.*"pid": \([0-9][0-9]*\).*/\1/p' "$folder/../daemon.lock")
    [ -n "$daemon" ] && kill -0 "$daemon"
}

exec 2>/dev/null
set -f
if [ "$1" = start ]; then
    start_of "$2"
    exit 0
fi

event=$1 time_limit=$2 folder=${0%/*}
marker=$folder/$CLAUDE_PID.marker
input=$(head -c 4096)
input=${input%%\"tool_*}
cat >/dev/null
began=$(date +%s)
attended=$began

while read_marker; do
    if [ "$kind" = halt ]; then
        has_been_prompted || halt "omcd stop ended this turn. Your next prompt will work."
        rm -f "$marker"
        break
    fi
    if [ "$event" != PreToolUse ]; then
        # Sleeping here would get a background agent failed as stalled. A thread passes once, and
        # is then held at its next call; one that comes here again makes no call that can be held.
        seen=$marker.seen/$action.$event.$(field agent_id)
        [ -e "$seen" ] && halt "omcd has paused this session, and it went on. Run omcd unpause."
        mkdir -p "$seen"
        break
    fi
    now=$(date +%s)
    if [ "$unattended_limit" = 0 ] || daemon_runs; then
        attended=$now
    fi
    if [ $((now - began)) -ge "$time_limit" ] || [ $((now - attended)) -gt "$unattended_limit" ]; then
        halt "omcd has paused this session, and can hold it no longer. Run omcd unpause."
    fi
    sleep 0.5
done
exit 0
