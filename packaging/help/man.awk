# Writes the man page of what read.awk has read. PROGRAM.man has the sections that follow.

function roff(text) {
    gsub(/\\/, "\\e", text)
    gsub(/-/, "\\-", text)
    gsub(/'/, "\\(aq", text)
    gsub(/"/, "\\(dq", text)
    return "\\&" text
}

# An indented line is a term and its meaning; one indented further goes on with that meaning.
function write_note(line,    gap) {
    if (line ~ /^  [^ ]/) {
        line = trim(line)
        gap = index(line, "  ") ? index(line, "  ") : index(line, " ")
        print ".TP\n.B " roff(substr(line, 1, gap - 1)) "\n" roff(trim(substr(line, gap)))
    } else if (line != "") {
        print (follows_gap ? ".PP\n" : "") roff(trim(line))
    }
    follows_gap = line == ""
}

function write_command(c,    i) {
    print ".SS " roff(program " " name[c] " " operands[c])
    print roff(summary[c])
    follows_gap = 0
    for (i = 1; i <= notes[c]; i++)
        write_note(note[c, i])
    for (i = 1; i <= flags[c]; i++) {
        print ".TP\n\\fB" roff(flag[c, i]) "\\fR \\fI" roff(value[c, i]) "\\fR"
        print roff(help[c, i])
    }
}

END {
    print ".TH " toupper(program) " 1 \"\" \"lull " version "\" \"lull manual\"\n.ad l\n.nh"
    tagline = tolower(substr(purpose, 1, 1)) substr(purpose, 2)
    sub(/\.( .*)?$/, "", tagline)
    print ".SH NAME\n" program " \\- " tagline
    print ".SH SYNOPSIS\n.B " roff(program) "\n.IR COMMAND \" ...\"\n.br"
    print ".B " roff(program) "\n.RI [ COMMAND ]\n.B \\-\\-help\n.br"
    print ".B " roff(program " --version")
    print ".SH DESCRIPTION\n" roff(purpose) "\n.SH COMMANDS"
    for (c = 1; c <= commands; c++)
        write_command(c)
    print ".SH EXIT STATUS\n0 when done, 1 on failure and 2 for wrong usage, unless a command says otherwise."
}
