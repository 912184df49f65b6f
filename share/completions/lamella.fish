# Completion for fish. The command itself knows what may come next.

function __lamella_complete
    set -l words (commandline --current-process --cut-at-cursor --tokenize)
    set -l typed (commandline --current-token --cut-at-cursor)
    set -l command (string replace --regex '^~/' "$HOME/" -- $words[1])
    set -l found ($command --complete $words[2..] "$typed" 2>/dev/null)
    if test "$found" = :files
        set -l option (string match --regex '^--[^=]+=|^' -- "$typed")
        set -l path (string replace --regex '^--[^=]+=' '' -- "$typed")
        string join \n -- "$option"(__fish_complete_path "$path")
    else
        string join \n -- $found
    end
end

complete --command lamella --no-files --arguments '(__lamella_complete)'
