#include "workunits/executable.h"

#include <dlfcn.h>
#include <elf.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/process.h"

#define USUAL_TOOLKIT_BIN "/usr/local/cuda/bin"
#define FATBIN_SECTION ".nv_fatbin"
#define FATBIN_MAGIC 0xBA55ED50
#define NOT_FOUND "not found"

struct image {
    const unsigned char *bytes;
    uint64_t size;
};

/* The file may say anything, so every part is checked to lie within it. */
static bool copy_out(struct image image, uint64_t offset, void *to, size_t size)
{
    if (offset > image.size || size > image.size - offset)
        return false;
    memcpy(to, image.bytes + offset, size);
    return true;
}

static struct image part_of(struct image image, uint64_t offset, uint64_t size)
{
    return offset <= image.size && size <= image.size - offset
               ? (struct image){image.bytes + offset, size}
               : (struct image){image.bytes, 0};
}

static const char *find_text(struct image image, const char *text)
{
    return memmem(image.bytes, image.size, text, strlen(text));
}

static bool has_tag(struct image image, const Elf64_Ehdr *header, int64_t tag)
{
    Elf64_Phdr segment;
    Elf64_Dyn entry;

    for (uint64_t i = 0; i < header->e_phnum; i++) {
        if (!copy_out(image, header->e_phoff + i * sizeof segment, &segment, sizeof segment) ||
            segment.p_type != PT_DYNAMIC)
            continue;
        const struct image entries = part_of(image, segment.p_offset, segment.p_filesz);

        for (uint64_t at = 0; copy_out(entries, at, &entry, sizeof entry); at += sizeof entry)
            if (entry.d_tag == tag)
                return true;
    }
    return false;
}

/* Empty if there is none. */
static struct image find_gpu_code(struct image image, const Elf64_Ehdr *header)
{
    char name[sizeof FATBIN_SECTION];
    Elf64_Shdr names, section;
    const bool has_names =
        copy_out(image, header->e_shoff + header->e_shstrndx * sizeof names, &names, sizeof names);

    for (uint64_t i = 0; has_names && i < header->e_shnum; i++)
        if (copy_out(image, header->e_shoff + i * sizeof section, &section, sizeof section) &&
            copy_out(image, names.sh_offset + section.sh_name, name, sizeof name) &&
            memcmp(name, FATBIN_SECTION, sizeof name) == 0)
            return part_of(image, section.sh_offset, section.sh_size);
    return part_of(image, 0, 0);
}

/* A fatbin holds one entry for each architecture's machine code or PTX. */
static void note_arches(struct image fatbin, int *least_arch)
{
    struct {
        uint32_t kind, header_bytes;
        uint64_t code_bytes;
        uint32_t unused[3], arch;
    } entry;

    for (uint64_t at = 0; copy_out(fatbin, at, &entry, sizeof entry) &&
                          entry.header_bytes >= sizeof entry && entry.code_bytes <= fatbin.size;
         at += entry.header_bytes + entry.code_bytes)
        if (entry.arch >= 30 && entry.arch <= 999 &&
            (!*least_arch || (int)entry.arch < *least_arch))
            *least_arch = (int)entry.arch;
}

static void read_gpu_code(struct image code, struct executable *executable)
{
    static const char release[] = "Cuda compilation tools, release ";
    const char *found = find_text(code, release);
    char major[3] = "";
    struct {
        uint32_t magic;
        uint16_t version, header_bytes;
        uint64_t size_bytes;
    } header;

    for (uint64_t at = 0;
         copy_out(code, at, &header, sizeof header) && header.magic == FATBIN_MAGIC &&
         header.header_bytes >= sizeof header && header.size_bytes <= code.size;
         at += ROUND_UP(header.header_bytes + header.size_bytes, 8))
        note_arches(part_of(code, at + header.header_bytes, header.size_bytes),
                    &executable->least_arch);
    /* Any driver of the same major version will do. */
    if (found && copy_out(code, (uint64_t)(found - (const char *)code.bytes) + strlen(release),
                          major, sizeof major - 1))
        executable->least_driver = 1000 * (int)GREATER(strtol(major, NULL, 10), 0);
}

/* This program's own loader, which is never the one that the file asks for. */
static bool find_loader(Dl_info *loader, struct error *err)
{
    return dladdr((void *)getauxval(AT_BASE), loader) || /* NOLINT(performance-no-int-to-ptr) */
           error_set(err, ERR_SYSTEM, "cannot find this system's loader");
}

static bool read_image(struct image image, struct executable *executable, struct error *err)
{
    Elf64_Ehdr header;
    Dl_info loader;

    if (image.size >= 2 && memcmp(image.bytes, "#!", 2) == 0)
        return true;
    if (!copy_out(image, 0, &header, sizeof header) ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 ||
        (header.e_type != ET_EXEC && header.e_type != ET_DYN))
        return error_set(err, ERR_INVALID, "it is not a Linux executable");
    if (!find_loader(&loader, err))
        return false;
    if (header.e_ident[EI_CLASS] != ELFCLASS64 ||
        header.e_machine != ((const Elf64_Ehdr *)loader.dli_fbase)->e_machine)
        return error_set(err, ERR_INVALID, "it is for another kind of processor than this one");
    /* The loader runs such a library even when it is asked only for a list. */
    if (has_tag(image, &header, DT_AUDIT) || has_tag(image, &header, DT_DEPAUDIT))
        return error_set(err, ERR_INVALID, "it names an audit library: link it without --audit");
    const struct image code = find_gpu_code(image, &header);

    executable->is_dynamic = has_tag(image, &header, DT_NEEDED);
    executable->uses_gpu = code.size || find_text(image, "libcuda.so");
    read_gpu_code(code, executable);
    return true;
}

bool executable_read(const char *path, struct executable *executable, struct error *err)
{
    int64_t size_bytes;
    int fd;

    *executable = (struct executable){0};
    if (!file_open(path, &fd, &size_bytes, err))
        return false;
    void *bytes = mmap(NULL, (size_t)GREATER(size_bytes, 1), PROT_READ, MAP_PRIVATE, fd, 0);
    const bool ok = (bytes != MAP_FAILED || error_errno(err, "cannot read it")) &&
                    read_image((struct image){bytes, (uint64_t)size_bytes}, executable, err);

    if (bytes != MAP_FAILED)
        munmap(bytes, (size_t)GREATER(size_bytes, 1));
    close(fd);
    return ok || error_prefix(err, "%s", path);
}

static bool starts_with_any(const char *name, const char *const *prefixes)
{
    while (*prefixes && !text_starts_with(name, *prefixes))
        prefixes++;
    return *prefixes != NULL;
}

static bool is_of_driver(const char *name)
{
    return starts_with_any(name,
                           (const char *const[]){"libcuda.so", "libnvidia-", "libnvcuvid.so",
                                                 "libnvoptix.so", "libcudadebugger.so", NULL});
}

bool library_is_of_host(const char *name)
{
    static const char *const glibc[] = {"ld-linux",           "libc.so",         "libm.so",
                                        "libmvec.so",         "libdl.so",        "libpthread.so",
                                        "librt.so",           "libutil.so",      "libanl.so",
                                        "libnsl.so.1",        "libnss_",         "libresolv.so",
                                        "libBrokenLocale.so", "libthread_db.so", NULL};

    return is_of_driver(name) || starts_with_any(name, glibc);
}

static bool is_of_toolkit(const char *name)
{
    return starts_with_any(name, (const char *const[]){"libcudart", "libcublas", "libcufft",
                                                       "libcurand", "libcusolver", "libcusparse",
                                                       "libcudnn", "libnpp", "libnvjpeg", NULL});
}

bool toolkit_find_nvcc(struct path *nvcc, struct error *err)
{
    const char *chosen = getenv("NVCC"), *name = chosen ? chosen : "nvcc", *search = getenv("PATH");
    struct text folders = {0};
    char *rest = NULL;
    bool is_found = strchr(name, '/') && realpath(name, nvcc->text);

    text_printf(&folders, "%s:" USUAL_TOOLKIT_BIN, search ? search : "");
    for (const char *folder = strtok_r(folders.bytes, ":", &rest);
         folder && !is_found && !strchr(name, '/'); folder = strtok_r(NULL, ":", &rest))
        is_found = realpath(path_join(folder, name).text, nvcc->text);
    text_free(&folders);
    return is_found || error_set(err, ERR_NOT_FOUND,
                                 "the CUDA Toolkit's nvcc was not found (NVCC can give its path)");
}

/* The toolkit's libraries are often not on the loader's path, where nothing is run. */
static struct path path_with_toolkit(void)
{
    const char *given = getenv("LD_LIBRARY_PATH");
    struct path nvcc = {USUAL_TOOLKIT_BIN "/nvcc"}, found;
    struct error unused;

    if (toolkit_find_nvcc(&found, &unused))
        nvcc = found;
    const struct path home = path_parent(path_parent(nvcc.text).text);
    return path_printf("%s%s%s/lib64:%s/lib", given ? given : "", given && given[0] ? ":" : "",
                       home.text, home.text);
}

/* Asked in this way, as ldd asks it, the loader lists the libraries and runs none of their code. */
static bool trace(const char *path, bool with_toolkit, struct text *listing, struct error *err)
{
    struct executable checked;
    struct path whole;
    Dl_info loader;

    text_clear(listing);
    if (!executable_read(path, &checked, err) || !find_loader(&loader, err) ||
        !(realpath(path, whole.text) || error_errno(err, "cannot find %s", path)))
        return false;
    const struct path search = path_with_toolkit();
    const char *plain[] = {
        "env", "-u", "LD_PRELOAD", "LD_TRACE_LOADED_OBJECTS=1", loader.dli_fname, whole.text, NULL};
    const char *wider[] = {"env",
                           "-u",
                           "LD_PRELOAD",
                           "LD_TRACE_LOADED_OBJECTS=1",
                           loader.dli_fname,
                           "--library-path",
                           search.text,
                           whole.text,
                           NULL};

    return process_run(with_toolkit ? wider : plain, NULL, listing, err) ||
           error_set(err, ERR_INVALID, "cannot list the libraries of %s: %.300s", path,
                     text_string(listing));
}

/* Each line is "NAME => PATH (ADDRESS)", "NAME => not found", or about something else. */
static bool take_line(char *line, json_t *libraries, bool *uses_gpu, struct error *err)
{
    char *name = line + strspn(line, "\t "), *arrow = strstr(name, " => "),
         *address = strrchr(name, '(');

    if (address && address > name)
        address[-1] = '\0';
    if (arrow)
        *arrow = '\0';
    const char *slash = strrchr(name, '/');
    if (line[0] != '\t' || (!arrow && !slash) || library_is_of_host(slash ? slash + 1 : name)) {
        *uses_gpu |= is_of_driver(name);
        return true;
    }
    if (slash)
        return error_set(err, ERR_INVALID,
                         "it asks for %s by its path, which a host will not have: link it with -l",
                         name);
    const char *path = arrow + strlen(" => ");
    if (text_equal(path, NOT_FOUND))
        return json_has(libraries, name) ||
               error_set(err, ERR_NOT_FOUND,
                         "it needs %s, which is not here: put its folder in LD_LIBRARY_PATH", name);
    *uses_gpu |= is_of_toolkit(name);
    return json_has(libraries, name) ||
           json_object_set_new(libraries, name, json_string(path)) == 0 ||
           error_set(err, ERR_INVALID, "the path of %s is not UTF-8 text", name);
}

static bool add_listed(const char *path, bool with_toolkit, json_t *libraries, bool *uses_gpu,
                       struct error *err)
{
    struct text listing = {0};
    char *rest = NULL;
    bool ok = trace(path, with_toolkit, &listing, err);

    for (char *line = ok && listing.size ? strtok_r(listing.bytes, "\n", &rest) : NULL; ok && line;
         line = strtok_r(NULL, "\n", &rest))
        ok = take_line(line, libraries, uses_gpu, err) || error_prefix(err, "%s", path);
    text_free(&listing);
    return ok;
}

bool executable_add_libraries(const char *path, json_t *libraries, bool *uses_gpu,
                              struct error *err)
{
    return add_listed(path, false, libraries, uses_gpu, err) ||
           (err->code == ERR_NOT_FOUND && add_listed(path, true, libraries, uses_gpu, err));
}
