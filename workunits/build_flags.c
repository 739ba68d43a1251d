#include "workunits/build_flags.h"

#include <string.h>

#include "common/file.h"

#define LETTERS_AND_DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

/* nvcc takes each with one dash or two. */
static const char *const gpu_options[] = {"use_fast_math",
                                          "fmad=true",
                                          "fmad=false",
                                          "ftz=true",
                                          "ftz=false",
                                          "prec-div=true",
                                          "prec-div=false",
                                          "prec-sqrt=true",
                                          "prec-sqrt=false",
                                          "restrict",
                                          "extended-lambda",
                                          "expt-extended-lambda",
                                          "extra-device-vectorization",
                                          NULL};

/* Common in makefiles, and either always so or of concern only to host code. */
static const char *const idle_options[] = {
    "O0", "O1", "O2", "O3", "m64", "std=c++11", "std=c++14", "std=c++17", "expt-relaxed-constexpr",
    NULL};

static bool add_macro(struct build_flags *flags, const char *flag, struct error *err)
{
    const char *name = flag + 2, *rest = name + strspn(name, LETTERS_AND_DIGITS);
    const bool defines = flag[1] == 'D';

    if (rest == name || (*rest && (!defines || *rest != '=')) || strpbrk(rest, "\r\n") ||
        flag[strlen(flag) - 1] == '\\')
        return error_set(err, ERR_INVALID,
                         "a macro is given as -DNAME, -DNAME=VALUE or -UNAME, on one line");
    text_printf(&flags->macros, "#undef %.*s\n", (int)(rest - name), name);
    if (defines)
        text_printf(&flags->macros, "#define %.*s %s\n", (int)(rest - name), name,
                    *rest ? rest + 1 : "1");
    return true;
}

static bool add_folder(struct build_flags *flags, const char *folder, struct error *err)
{
    if (!folder[0] || folder[strspn(folder, LETTERS_AND_DIGITS "./+-")])
        return error_set(err, ERR_INVALID,
                         "a folder is given as -IPATH, with only letters, digits and _ . / + -");
    flags->for_gpu[flags->gpu_count++] = flags->for_cpu[flags->cpu_count++] = arena_string(
        &flags->arena, path_printf("-I%s%s", folder[0] == '/' ? "" : "app/", folder).text);
    return true;
}

static bool is_register_count(const char *option)
{
    if (!text_starts_with(option, "maxrregcount="))
        return false;
    const char *number = strchr(option, '=') + 1;
    return number[0] && strlen(number) <= 3 && !number[strspn(number, "0123456789")];
}

static bool add_flag(struct build_flags *flags, const char *flag, struct error *err)
{
    const char *option = flag[0] != '-' ? "" : flag + 1 + (flag[1] == '-');

    if (text_starts_with(flag, "-D") || text_starts_with(flag, "-U"))
        return add_macro(flags, flag, err);
    if (text_starts_with(flag, "-I"))
        return add_folder(flags, flag + 2, err);
    if (names_find(gpu_options, option) >= 0 || is_register_count(option)) {
        flags->for_gpu[flags->gpu_count++] =
            arena_string(&flags->arena, word_printf("--%s", option).text);
        return true;
    }
    flags->is_cpp20 |= text_equal(option, "std=c++20");
    if (names_find(idle_options, option) >= 0 || text_equal(option, "std=c++20"))
        return true;
    if (text_starts_with(option, "arch") || text_starts_with(option, "gencode"))
        return error_set(err, ERR_INVALID,
                         "a bundle has code for every GPU from \"min_arch\" on, so give that");
    error_record(err, ERR_INVALID,
                 "a build allows only -D, -U, -I, -O, -std=c++17, -std=c++20, --maxrregcount=N");
    for (int i = 0; gpu_options[i]; i++)
        error_append(err, ", --%s", gpu_options[i]);
    return false;
}

bool build_flags_read(const json_t *declaration, struct build_flags *flags, struct error *err)
{
    json_t *list = NULL, *flag;
    size_t i;

    if (json_has(declaration, "flags") &&
        !json_get_array(declaration, "flags", BUILD_MAX_FLAGS, &list, err))
        return false;
    json_array_foreach(list, i, flag) {
        if (!json_is_string(flag))
            return error_set(err, ERR_INVALID, "flags[%zu] is %s, but must be a string", i,
                             json_brief(flag).text);
        if (!add_flag(flags, json_string_value(flag), err))
            return error_prefix(err, "flags[%zu] is %s", i, json_brief(flag).text);
    }
    return true;
}

const char *build_flags_standard(const struct build_flags *flags)
{
    return flags->is_cpp20 ? "-std=c++20" : "-std=c++17";
}

void build_flags_free(struct build_flags *flags)
{
    text_free(&flags->macros);
    arena_free(&flags->arena);
}
