# Writes bash's completion for what read.awk has read. Where it offers nothing, bash offers files.

function write_command(c,    f, all, valued) {
    for (f = 1; f <= flags[c]; f++) {
        all = all " " flag[c, f]
        if (value[c, f] != "")
            valued = valued " " flag[c, f]
    }
    print "        " name[c] ") flags='" trim(all) "' valued='" trim(valued) "' words='" trim(actions[c]) "' ;;"
}

function write_choices(c,    f) {
    for (f = 1; f <= flags[c]; f++)
        if (choices(value[c, f]) != "")
            print "        '" name[c] " " flag[c, f] "') words='" choices(value[c, f]) "' ;;"
}

END {
    for (c = 1; c <= commands; c++)
        names = names " " name[c]
    print "# Completion for " program ", made from its --help.\n"
    print "_" program "() {"
    print "    local typed=${COMP_WORDS[COMP_CWORD]} command= pending= flags=--version valued="
    print "    local words='" trim(names) "' word"
    print "    COMPREPLY=()"
    print "    for word in \"${COMP_WORDS[@]:1:COMP_CWORD-1}\"; do"
    print "        if [[ $pending ]]; then"
    print "            [[ $word == = ]] || pending="
    print "        elif [[ $word == -- ]]; then"
    print "            return"
    print "        elif [[ $word == -* ]]; then"
    print "            # Every flag that may come before the command takes a value."
    print "            [[ $command && \" $valued \" != *\" $word \"* ]] || pending=$word"
    print "        elif [[ $command ]]; then"
    print "            words="
    print "        else"
    print "            command=$word words="
    print "            _" program "_command"
    print "        fi"
    print "    done"
    print "    if [[ $pending ]]; then"
    print "        typed=${typed#=}"
    print "        case \"$command $pending\" in"
    for (c = 1; c <= commands; c++)
        write_choices(c)
    print "        *) words= ;;\n        esac"
    print "    elif [[ $typed == -* ]]; then"
    print "        words=\"$flags --help\""
    print "    fi"
    print "    for word in $words; do"
    print "        [[ $word != \"$typed\"* ]] || COMPREPLY+=(\"$word\")"
    print "    done\n}\n"
    print "_" program "_command() {\n    case $command in"
    for (c = 1; c <= commands; c++)
        write_command(c)
    print "    esac\n}\n"
    print "complete -o default -F _" program " " program
}
