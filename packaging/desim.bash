# Bash completion for desim. Commands, options and types come from desim itself.
# shellcheck shell=bash

_desim() {
    local desim=$1 word=$2 previous=$3 words="" command=()
    [[ $COMP_CWORD -gt 1 && ${COMP_WORDS[1]} =~ ^[a-z]+$ ]] && command=("${COMP_WORDS[1]}")

    if [[ $word == -* ]]; then
        words=$("$desim" "${command[@]}" --help 2>/dev/null | grep -oE -- ' --[a-z][a-z0-9-]*')
    elif [[ $previous == --format ]]; then
        words="text json csv msgpack yaml"
    elif [[ $previous == info ]]; then
        words=$("$desim" list --format csv | sed -n '2,$s/,.*//p')
    elif [[ $previous == list ]]; then
        words=$("$desim" list --format csv | sed -n '2,$s|/.*||p' | uniq)
    elif [[ $previous == new ]]; then
        words="collective topology routing link power workload component"
    elif ((COMP_CWORD == 1)); then
        words=$("$desim" --help | sed -n '/^Commands/,/^$/s/^  \([a-z]*\) .*/\1/p')
    fi
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
}

complete -o default -F _desim desim
