#compdef allot
# `allot complete` does the work. Its answer is only ever read, never evaluated.

local line
local -a lines whole open
lines=("${(@f)$(command allot complete "${(@Q)words[2,CURRENT-1]}" "$PREFIX" 2>/dev/null)}")

case $lines[1] in
words)
    for line in "${(@)lines[2,-1]}"; do
        local value=${${line%%$'\t'*}//:/\\:} description=${${line#*$'\t'}//\\/\\\\}
        if [[ $value == *= ]]; then
            open+=("$value")
        else
            whole+=("$value${description:+:$description}")
        fi
    done
    _describe -V value whole -- open -S ''
    ;;
files) compset -P '--[^=]#='; _files ;;
directories) compset -P '--[^=]#='; _files -/ ;;
users) compset -P '*[=,]'; _users ;;
command*)
    shift ${lines[1]#command } words
    (( CURRENT -= ${lines[1]#command } ))
    _normal
    ;;
*) return 1 ;;
esac
