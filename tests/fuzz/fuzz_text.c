/* What people type and save. The parts are in text_*.c, by subject. */
#include "tests/fuzz/text.h"

bool fuzz_one(struct input input)
{
    static const struct choice choices[] = {
        {'n', fuzz_number},   {'b', fuzz_bits},     {'g', fuzz_grid},      {'j', fuzz_json_file},
        {'e', fuzz_encoding}, {'s', fuzz_settings}, {'t', fuzz_timetable}, {'d', fuzz_duration},
        {'r', fuzz_table},    {'y', fuzz_npy},      {'c', fuzz_source},    {'a', fuzz_app_file},
    };

    return input_choose(input, choices, COUNT_OF(choices));
}
