# Sourced by the status line that `omcd hook install --quota` has wrapped, with that line's input in
# $omcd_input. It keeps the plan's figures and the session's id, and nothing else.
# shellcheck shell=sh disable=SC2154

case $omcd_input in
    *\"rate_limits\"*\}\}*)
        # The shell's own ${x#*y} takes time by the square of the length.
        limits=$(printf '%s\n' "$omcd_input" | sed -n 's/.*"rate_limits"//p')
        session=${omcd_input#*\"session_id\"}
        session=${session#*\"}
        session=${session%%\"*}
        case $session in
            '' | *[!A-Za-z0-9-]*) ;;
            *)
                umask 077
                printf '{"session_id":"%s","rate_limits"%s}}}\n' "$session" "${limits%%\}\}*}" \
                    >"$omcd_folder/$session.quota"
                ;;
        esac
        ;;
esac
