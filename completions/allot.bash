# shellcheck shell=bash
# `allot complete` does the work. Its answer is only ever read, never evaluated.

_allot() {
    local rest=${COMP_LINE:0:COMP_POINT} words=() starts=() lines piece line i

    # bash splits "--queue=lab" and "0000:3b:00.0" into pieces, so join those that touch.
    for ((i = 0; i <= COMP_CWORD; i++)); do
        piece=${COMP_WORDS[i]}
        if ((i == 0)) || [[ $rest == [[:space:]]* ]]; then
            rest=${rest#"${rest%%[![:space:]]*}"}
            words+=("") starts+=("$i")
        fi
        ((i < COMP_CWORD)) || piece=$rest
        words[-1]+=$piece
        rest=${rest#"$piece"}
    done

    mapfile -t lines < <(command allot complete "${words[@]:1}" 2>/dev/null)
    COMPREPLY=()
    case ${lines[0]-} in
    words)
        # What is replaced is only $2, the last piece.
        piece=${words[-1]%"$2"}
        for line in "${lines[@]:1}"; do
            line=${line%%$'\t'*}
            COMPREPLY+=("${line#"$piece"}")
        done
        [[ ${COMPREPLY[0]-} != *= ]] || compopt -o nospace
        ;;
    files) compopt -o default ;;
    directories) compopt -o dirnames ;;
    users) mapfile -t COMPREPLY < <(compgen -u -- "$2") ;;
    command*)
        i=${lines[0]#command }
        if declare -F _command_offset >/dev/null; then
            _command_offset "${starts[i]}"
        elif ((i == ${#words[@]} - 1)); then
            compopt -o filenames
            mapfile -t COMPREPLY < <(compgen -c -- "$2")
        else
            compopt -o default
        fi
        ;;
    esac
}

complete -F _allot allot
