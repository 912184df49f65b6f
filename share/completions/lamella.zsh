#compdef lamella
# Completion for zsh. The command itself knows what may come next.

local -a found
found=(${(f)"$(${~words[1]} --complete "${(@Q)words[2,CURRENT-1]}" "${(Q)PREFIX}" 2>/dev/null)"})

if [[ $found == :files ]]; then
    compset -P '--*='
    _files
else
    found=("${(@)found/$'\t'/:}")
    _describe lamella found
fi
