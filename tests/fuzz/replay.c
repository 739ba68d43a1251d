/* Usage: replay_NAME SEED MUTATIONS DICTIONARY INPUT...
 * Runs a target without libFuzzer: on each input, and then on mutations of them that depend only on
 * the seed. It prints what was accepted, as JSON. An input that fails is saved as ./failed-input.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/mutate.h"

#define INPUT_MAX_BYTES (32 * KIB)
#define MUTANT_MAX_BYTES (8 * KIB)
#define HANG_SECONDS 60
#define FAILED_FILE "failed-input"

struct list {
    struct text *items;
    int count;
};

/* Shared with the parent, which outlives any kind of failure. */
static struct {
    int64_t mutation; /* 0 while the given inputs run */
    size_t size;
    uint8_t bytes[INPUT_MAX_BYTES];
} * current;

static struct dice dice;
static struct list words, pool;

static void keep(struct list *list, const void *bytes, size_t size)
{
    list->items = memory_grow(list->items, list->count, sizeof *list->items);
    list->items[list->count] = (struct text){0};
    text_add(&list->items[list->count++], bytes, size);
}

/* A word is on a line of its own, in quotes, with \xNN for any odd byte. */
static void read_words(const char *path)
{
    struct text content = {0};
    struct error err;
    char *rest = NULL;

    REQUIRE_OK(file_read(path, MIB, &content, &err), err);
    for (char *line = strtok_r(content.bytes, "\n", &rest); line;
         line = strtok_r(NULL, "\n", &rest)) {
        size_t size = 0;

        for (const char *at = line + 1; *at && *at != '"'; at += *at == '\\' ? 4 : 1) {
            REQUIRE(*at != '\\' || strlen(at) > 4);
            line[size++] = (char)(*at == '\\' ? strtol((char[]){at[2], at[3], 0}, NULL, 16) : *at);
        }
        keep(&words, line, size);
    }
    text_free(&content);
}

static size_t insert(uint8_t *bytes, size_t size, size_t room, size_t at, const struct list *list)
{
    const struct text *from = &list->items[dice_below(&dice, (size_t)list->count)];
    const size_t start = list == &pool ? dice_below(&dice, from->size) : 0;
    const size_t wanted = list == &pool ? dice_below(&dice, from->size - start + 1) : from->size;
    const size_t added = LESSER(wanted, room - size);

    memmove(bytes + at + added, bytes + at, size - at);
    memcpy(bytes + at, from->bytes + start, added);
    return size + added;
}

static size_t mutate_bytes(uint8_t *bytes, size_t size, size_t room)
{
    const size_t at = dice_below(&dice, size + 1), how = dice_below(&dice, 8);

    if (at == size || how < 3)
        return insert(bytes, size, room, at, how ? &words : &pool);
    if (how < 5) {
        const size_t gone = 1 + dice_below(&dice, how == 3 ? LESSER(size - at, 4) : size - at);

        memmove(bytes + at, bytes + at + gone, size - at - gone);
        return size - gone;
    }
    bytes[at] = how == 5   ? bytes[at] ^ 1U << dice_below(&dice, 8)
                : how == 6 ? '0' + dice_below(&dice, 10)
                           : dice_next(&dice);
    return size;
}

static bool run_current(void)
{
    /* A block of exactly its size, so that a sanitizer sees a read past the end. */
    uint8_t *bytes = memcpy(memory_new(current->size, 1), current->bytes, current->size);

    alarm(HANG_SECONDS);
    const bool is_accepted = fuzz_one((struct input){bytes, current->size});
    free(bytes);
    return is_accepted;
}

static void make_current(const struct text *input)
{
    memcpy(current->bytes, input->bytes, input->size);
    current->size = input->size;
}

/* Mutations that are accepted are mutated in turn, so that a run gets further from its inputs. */
static int64_t run_mutations(int64_t count)
{
    const int given_count = pool.count;
    int64_t accepted_count = 0;

    for (current->mutation = 1; current->mutation <= count; current->mutation++) {
        const int among = dice_below(&dice, 2) ? given_count : pool.count;

        make_current(&pool.items[dice_below(&dice, (size_t)among)]);
        do
            current->size = mutate(&dice, mutate_bytes, current->bytes, current->size,
                                   GREATER(current->size, (size_t)MUTANT_MAX_BYTES));
        while (dice_below(&dice, 3) == 0);
        if (run_current()) {
            keep(&pool, current->bytes, current->size);
            accepted_count++;
        }
    }
    return accepted_count;
}

static void run_all(char **paths, int64_t mutation_count)
{
    json_t *refused = json_array();
    struct error err;

    for (; *paths; paths++) {
        struct text input = {0};

        REQUIRE_OK(file_read(*paths, INPUT_MAX_BYTES, &input, &err), err);
        keep(&pool, input.bytes, input.size);
        make_current(&input);
        text_free(&input);
        if (!run_current())
            json_array_append_new(refused, json_printable(*paths));
    }
    json_t *summary = json_pack("{so sI}", "refused_inputs", refused, "accepted_mutations",
                                (json_int_t)run_mutations(mutation_count));
    json_print(summary);
    json_decref(summary);
}

int main(int argc, char **argv)
{
    int64_t seed, mutation_count;
    struct error err;
    int status;

    base_start();
    if (argc < 5 || !value_parse_between("SEED", argv[1], 0, INT64_MAX, &seed, &err) ||
        !value_parse_between("MUTATIONS", argv[2], 0, 1000000, &mutation_count, &err)) {
        fprintf(stderr, "usage: %s SEED MUTATIONS DICTIONARY INPUT...\n", argv[0]);
        return 2;
    }
    dice.state = (uint64_t)seed;
    current =
        mmap(NULL, sizeof *current, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    REQUIRE(current != MAP_FAILED);
    read_words(argv[3]);
    const pid_t child = fork();
    if (child == 0) {
        run_all(argv + 4, mutation_count);
        return 0;
    }
    REQUIRE(child > 0 && waitpid(child, &status, 0) == child);
    if (status == 0)
        return 0;
    REQUIRE_OK(file_write(FAILED_FILE, current->bytes, current->size, 0644, &err), err);
    fprintf(stderr, "Failed with seed %" PRId64 " at mutation %" PRId64 ". The input is in %s.\n",
            seed, current->mutation, FAILED_FILE);
    return 1;
}
