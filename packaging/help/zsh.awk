# Writes zsh's completion for what read.awk has read.

function quoted(text) {
    gsub(/'/, "'\"'\"'", text)
    return "'" text "'"
}

function escaped(text) {
    gsub(/\[|\]|:/, "\\\\&", text)
    return text
}

function flag_spec(c, f,    offer) {
    if (value[c, f] == "")
        return quoted(flag[c, f] "[" escaped(help[c, f]) "]")
    offer = choices(value[c, f]) != "" ? "(" choices(value[c, f]) ")" : takes_path(value[c, f]) ? "_files" : " "
    return quoted("*" flag[c, f] "=[" escaped(help[c, f]) "]:" escaped(value[c, f]) ":" offer)
}

END {
    print "#compdef " program "\n# Made from its --help.\n"
    print "local context state state_descr line\nlocal -A opt_args\nlocal -a subcommands=("
    for (c = 1; c <= commands; c++)
        print "    " quoted(name[c] ":" summary[c])
    print ")\n\n_arguments --help --version \\"
    # A flag that every command has is the program's, and may come first.
    for (c = 1; c <= commands; c++)
        for (f = 1; f <= flags[c]; f++)
            if (++uses[flag[c, f]] == commands)
                print "    " flag_spec(c, f) " \\"
    print "    '1: :{_describe command subcommands}' '*:: :->rest' && return"
    print "[[ $state == rest ]] || return\n\ncase $words[1] in"
    for (c = 1; c <= commands; c++) {
        print name[c] ")\n    _arguments -S --help \\"
        for (f = 1; f <= flags[c]; f++)
            print "        " flag_spec(c, f) " \\"
        if (actions[c] != "")
            print "        '1:action:(" trim(actions[c]) ")' \\"
        print "        '*: :_files' ;;"
    }
    print "esac"
}
