# shellcheck shell=bash
# Completion for bash. The command itself knows what may come next.

_lamella() {
    # Bash also cuts words at = and :, but the command should see them whole.
    local rest=" $COMP_LINE" words=() word
    for word in "${COMP_WORDS[@]:0:COMP_CWORD+1}"; do
        [[ $rest != [[:space:]]* ]] || words+=("")
        words[-1]+=$word
        rest=${rest#*"$word"}
    done

    COMPREPLY=()
    while IFS=$'\t' read -r word _; do
        if [[ $word == :files ]]; then
            compopt -o default 2>/dev/null
        elif [[ $COMP_WORDBREAKS == *=* ]]; then
            COMPREPLY+=("${word#*=}")
        else
            COMPREPLY+=("$word")
        fi
    done < <("${1/#\~\//$HOME/}" --complete "${words[@]:1}" 2>/dev/null)
}

complete -F _lamella lamella
