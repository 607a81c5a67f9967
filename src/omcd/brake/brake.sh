#!/bin/sh
# omcd's brake: a hook that holds a session, or ends its turn, while a marker says so.
#
#     brake.sh EVENT SECONDS    as Claude Code's hook; a pause that lasts SECONDS ends the turn
#     brake.sh PreModelRequest  as Codex's hook, which can only hold
#     brake.sh start PID        prints what tells a process from a later one with its pid
#
# Whatever goes wrong here, it exits 0.

# Apple's ps pads its columns.
words() {
    echo "$*"
}

start_of() {
    if [ -d /proc/self ]; then
        read -r boot </proc/sys/kernel/random/boot_id
        read -r stat <"/proc/$1/stat" || return
        # The second field is the program's name in brackets, and may contain spaces or `)`.
        # shellcheck disable=SC2086
        set -- ${stat##*) }
        [ "$1" = Z ] || echo "$boot:${20}"
    else
        # shellcheck disable=SC2046
        words $(TZ=UTC ps -o lstart= -p "$1")
    fi
}

# A marker that an earlier release wrote has no lines after the transcript's path.
read_file() {
    marker=$1 entry='' prompted='' earlier=''
    {
        read -r kind && read -r action && read -r session && read -r start &&
            read -r unattended_limit && read -r at && read -r offset &&
            IFS= read -r transcript && { IFS= read -r entry && read -r prompted && read -r earlier || true; }
    } <"$marker" && receipts=$folder/$action.receipts/$pid
}

# A process has a marker, which outlasts /clear, and so has a session, which outlasts a restart.
# Fails if neither is there, if the process has gone, or if the user has removed the switch.
read_marker() {
    [ -e "$folder/omcd" ] && [ -n "$own_start" ] && [ "$own_start" = "$(start_of "$pid")" ] || return
    # shellcheck disable=SC2086
    read_file "$folder/$pid.marker" && [ "$(words $start)" = "$own_start" ] && return
    read_file "$folder/$own_session.session"
}

give_receipt() {
    mkdir -p "$receipts" && touch "$receipts/held"
}

# Ending the turn alone would let the pending call run, so the call is denied too.
end_turn() {
    give_receipt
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

# A timer, or word from a background task, begins a turn too. The registry dates only a person's
# prompts. Where it has no such date, the transcript tells.
has_been_prompted() {
    [ "${own_session:-$session}" = "$session" ] || return 0
    sleep 0.3 # A write takes a moment to reach the disk.
    latest=$(sed -n 's/.*"promptedAt": *\([0-9]*\).*/\1/p' "$entry")
    [ -n "$latest" ] && [ "$latest" != "$prompted" ] && return
    moved=$(printf '%s\n' "$input" | sed -n 's/.*"transcript_path": *"\([^"]*\)".*/\1/p')
    [ -r "$moved" ] && transcript=$moved
    # A prompt from just before the stop may be written after it. One dated earlier still is new,
    # and the clock has been put back.
    tail -c "+$((offset + 1))" "$transcript" |
        grep -E '"promptSource": ?"(typed|queued|sdk)"|"origin": ?[{]"kind": ?"human"' |
        sed -n 's/.*"timestamp": *"\([^"]*\)".*/\1/p' |
        awk -v at="$at" -v earlier="$earlier" '$0 > at || $0 < earlier { found = 1 } END { exit !found }'
}

daemon_runs() {
    daemon=$(sed -n 's/.*"pid": \([0-9][0-9]*\).*/\1/p' "$folder/../daemon.lock")
    [ -n "$daemon" ] && kill -0 "$daemon"
}

end_turn_if_overdue() {
    now=$(date +%s)
    if [ "$unattended_limit" = 0 ] || daemon_runs; then
        attended=$now
    fi
    if [ $((now - began)) -ge "$time_limit" ] || [ $((now - attended)) -gt "$unattended_limit" ]; then
        end_turn "omcd has paused this session, and can hold it no longer. Run omcd unpause."
    fi
}

exec 2>/dev/null
set -f
# The input is cut at a byte count, perhaps within a character. BSD sed refuses such text unless
# it works on bytes.
export LC_ALL=C
if [ "$1" = start ]; then
    start_of "$2"
    exit 0
fi

event=$1 time_limit=$2 folder=${0%/*}
input=$(head -c 4096)
input=${input%%\"tool_*}
cat >/dev/null
if [ "$event" = PreModelRequest ]; then
    # A Codex that Claude Code has started inherits Claude Code's variables, so they are not used.
    pid=$PPID own_session=$(field session_id)
else
    pid=$CLAUDE_PID own_session=$CLAUDE_CODE_SESSION_ID
fi
own_start=$(start_of "$pid")
began=$(date +%s)
attended=$began
held=

while read_marker; do
    if [ "$kind" = halt ]; then
        has_been_prompted || end_turn "omcd stop ended this turn. A prompt of yours, or omcd unpause, lifts that."
        rm -f "$marker"
        break
    fi
    if [ "$event" != PreToolUse ] && [ "$event" != PreModelRequest ]; then
        # Sleeping here would get a background agent failed as stalled. A thread passes once, and
        # is then held at its next call; one that comes here again makes no call that can be held.
        seen=$receipts/$event.$(field agent_id)
        [ -e "$seen" ] && end_turn "omcd has paused this session, and it went on. Run omcd unpause."
        mkdir -p "$seen"
        break
    fi
    [ "$held" = "$action" ] || give_receipt
    held=$action
    # No hook can end a turn of Codex, so there a pause holds for as long as it stands.
    [ "$event" = PreModelRequest ] || end_turn_if_overdue
    sleep 0.5
done
exit 0
