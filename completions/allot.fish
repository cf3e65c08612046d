# `allot complete` does the work. Its answer is only ever read, never evaluated.

function __allot_complete
    set -l words (commandline -opc)
    set -l typed (commandline -ct)
    set -l lines (command allot complete $words[2..] "$typed" 2>/dev/null)
    set -l flag (string match -r -- '^--[^=]*=' "$typed")
    set -l value (string replace -r -- '^--[^=]*=' '' "$typed")

    switch "$lines[1]"
        case words
            string join \n -- $lines[2..]
        case files
            string join \n -- "$flag"(__fish_complete_path "$value")
        case directories
            string join \n -- "$flag"(__fish_complete_directories "$value")
        case users
            string join \n -- "$flag"(__fish_complete_users)
        case 'command *'
            set -l first (math (string replace 'command ' '' $lines[1]) + 1)
            complete -C (string join ' ' -- (string escape -- $words[$first..]) "$typed")
    end
end

complete -c allot -f -k -a '(__allot_complete)'
