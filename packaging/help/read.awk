# Reads a program's --help, then each of its commands', as common/command.c prints them.
# For the command c, from 1 to commands, it fills in:
#   name[c], operands[c], summary[c], note[c, 1..notes[c]]
#   actions[c]: the words that its first operand may be, if there is a list
#   flag[c, f], value[c, f], help[c, f], for f from 1 to flags[c]

BEGIN { HELP_COLUMN = 28 }

function trim(text) {
    gsub(/^ +| +$/, "", text)
    return text
}

# The words of a value such as "csv|ndjson"; nothing for one such as "FILE".
function choices(text) {
    if (text !~ /^[a-z0-9,]+(\|[a-z0-9,]+)+$/)
        return ""
    gsub(/\|/, " ", text)
    return text
}

function takes_path(text) {
    return text ~ /FILE|DIR|KEY\.pub|NAME=VALUE/
}

function name_flag(form) {
    flag[commands, flags[commands]] = trim(substr(form, 1, index(form " ", " ")))
    value[commands, flags[commands]] = trim(substr(form, index(form " ", " ")))
}

NR == 1 { program = $2; next }
NR == 2 { purpose = $0; next }

$1 == "Usage:" {
    name[++commands] = $3
    operands[commands] = $0
    sub(/^Usage: [^ ]+ [^ ]+ /, "", operands[commands])
    if ($4 ~ /^[a-z]/)
        for (i = 4; i <= NF; i++)
            if (i == 4 || $(i - 1) == "|")
                actions[commands] = actions[commands] " " $i
    getline summary[commands]
    next
}

!commands { next }

/^  --/ {
    flags[commands]++
    flag_line = $0
    name_flag(trim(substr($0, 1, HELP_COLUMN - 1)))
    help[commands, flags[commands]] = substr($0, HELP_COLUMN)
    next
}

# A long flag has a line to itself, and its help has the next.
flags[commands] && NF {
    name_flag(trim(flag_line))
    help[commands, flags[commands]] = trim($0)
    next
}

{
    note[commands, ++notes[commands]] = $0
    if (operands[commands] ~ /^\[?ACTION/ && /^  [a-z]/)
        actions[commands] = actions[commands] " " $1
}
