/* Checkpoints of the sample: the agent's file, and the image that a runner takes up. */
#include <math.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#include "agent/runner/image.h"
#include "agent/work/shelf.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/machine.h"
#include "tests/fuzz/sample.h"

#define TASK 7
#define SHELF_FILE "checkpoints/7"
#define SLICES 40

/* Takes the place of the log, which would get a line for each file that is dropped. */
void log_nothing(const char *format, ...) __asm__("__wrap_log_line");
void log_nothing(const char *format, ...)
{
    (void)format;
}

static struct store empty_store(void)
{
    static struct store store;
    struct error err;

    if (!store.half_bytes)
        REQUIRE_OK(store_create(&store, STORE_ALIGNMENT, &err), err);
    REQUIRE(file_write_at(store.fd, &(struct store_header){0}, sizeof(struct store_header), 0));
    return store;
}

static void take_shelved(void *context, const struct shelved *shelved)
{
    const struct checkpoint_mark *mark = &shelved->mark;

    REQUIRE(shelved->lease.task == TASK && json_is_object(shelved->lease.values));
    REQUIRE(mark->run_ms >= 1 && mark->run_ms <= DURATION_MAX_MS);
    REQUIRE(mark->fraction >= 0 && mark->fraction <= 1);
    REQUIRE(fuzz_is_printable(shelved->device.id) && fuzz_is_printable(shelved->device.model));
    *(struct checkpoint_mark *)context = *mark;
}

/* The store gets a checkpoint only from a file that is whole, and then has the file's bytes. */
static bool read_shelf(struct input file)
{
    static unsigned char half[STORE_ALIGNMENT];
    const struct store store = empty_store();
    struct checkpoint_mark listed = {0};
    struct error err = {0};
    int found;

    REQUIRE_OK(folder_make(path_join(fuzz_folder(), "checkpoints").text, 0700, &err), err);
    const struct path path = fuzz_file(SHELF_FILE, file.bytes, file.size);
    const bool ok = fuzz_outcome(shelf_read(fuzz_folder(), TASK, &store, &err), &err);
    const struct checkpoint_mark mark = store_latest(&store, &found);
    REQUIRE(ok == (found == 0));
    shelf_recover(fuzz_folder(), take_shelved, &listed);
    REQUIRE(file_exists(path.text) == (listed.sequence != 0));
    if (!ok)
        return false;
    REQUIRE(listed.size_bytes == mark.size_bytes && listed.run_ms == mark.run_ms);
    REQUIRE(file_read_at(store.fd, half, (size_t)mark.size_bytes, store_half_offset(&store, 0)));
    input_line(&file);
    REQUIRE(file.size >= (size_t)mark.size_bytes + 2 * sizeof(struct hash) &&
            memcmp(file.bytes + sizeof(struct hash), half, (size_t)mark.size_bytes) == 0);
    return true;
}

/* A line, and the start of a half. The hashes are added here, so that the fields get read. */
static bool read_sealed_shelf(struct input input)
{
    static unsigned char half[CHECKPOINT_PLACE_BYTES + 16];
    const struct input line = input_line(&input);
    struct text file = {0};
    struct hash key, hash;

    input_bytes(&input, half, sizeof half);
    text_add(&file, line.bytes, line.size);
    text_add_string(&file, "\n");
    crypto_generichash(key.bytes, sizeof key, (unsigned char *)file.bytes, file.size, NULL, 0);
    crypto_generichash(hash.bytes, sizeof hash, half, sizeof half, key.bytes, sizeof key);
    text_add(&file, &key, sizeof key);
    text_add(&file, half, sizeof half);
    text_add(&file, &hash, sizeof hash);
    const bool ok = read_shelf((struct input){(unsigned char *)file.bytes, file.size});
    text_free(&file);
    return ok;
}

/* A field of the store, by the name that an input has for it. A list changes each in turn. */
struct target {
    const char *key;
    size_t offset, size, stride, count;
};

#define IN_MARKS(name)                                                                             \
    {                                                                                              \
#name, offsetof(struct store_header, marks[0].name), 8, sizeof(struct checkpoint_mark), 2  \
    }
#define IN_PLACE(name, field, size, stride, count)                                                 \
    {                                                                                              \
        name, STORE_ALIGNMENT + offsetof(struct place, field), size, stride, count                 \
    }
#define IN_FRAMES(name, size)                                                                      \
    IN_PLACE(#name, frames[0].name, size, sizeof(struct frame), APP_MAX_LOOP_DEPTH)
#define IN_SLOTS(name, size) IN_PLACE(#name, slots[0].name, size, sizeof(struct value), 16)

static const struct target targets[] = {
    {"held", offsetof(struct store_header, held), 8, 0, 1},
    IN_MARKS(sequence),
    IN_MARKS(size_bytes),
    IN_MARKS(run_ms),
    IN_MARKS(fraction),
    IN_PLACE("next", next, 4, 0, 1),
    IN_PLACE("depth", depth, 4, 0, 1),
    IN_FRAMES(start, 16),
    IN_FRAMES(at, 16),
    IN_FRAMES(end, 16),
    IN_FRAMES(length, 8),
    IN_FRAMES(multiple, 8),
    IN_FRAMES(longest, 8),
    IN_FRAMES(step, 4),
    IN_FRAMES(is_timed, 4),
    IN_SLOTS(is_real, 1),
    IN_SLOTS(real, 8),
    IN_SLOTS(integer, 16),
    /* The words after the place, which say what was saved and from where, and then the data. */
    {"front", STORE_ALIGNMENT + sizeof(struct place), 8, 8, 2 + APP_MAX_BUFFERS + 4},
    {"data", STORE_ALIGNMENT + CHECKPOINT_PLACE_BYTES, 8, 8, 16},
};

/* Returns whether it wrote anything. What is not a number leaves its field as it was saved. */
static bool overwrite(const struct store *store, const struct target *target, const json_t *list)
{
    bool has_written = false;

    for (size_t i = 0; i < LESSER(json_array_size(list), target->count); i++) {
        const json_t *item = json_array_get(list, i);
        const wide_int number = json_is_real(item)
                                    ? (wide_int)fmax(fmin(json_real_value(item), 1.7e38), -1.7e38)
                                    : json_integer_value(item);

        if (!json_is_number(item))
            continue;
        REQUIRE(file_write_at(store->fd, &number, target->size,
                              (int64_t)(target->offset + i * target->stride)));
        has_written = true;
    }
    return has_written;
}

static void save(const struct image_subject *subject, int64_t run_ms)
{
    struct image_draft draft;
    struct error err;

    REQUIRE_OK(image_begin(subject, run_ms, &draft, &err) &&
                   image_complete(&draft, subject->run->space->backend, NULL, NULL, &err),
               err);
}

static struct hash digest_of_live(const struct machine *machine)
{
    const struct manifest *manifest = sample_manifest();

    return machine_digest(machine, checkpoint_buffers(manifest) &
                                       ~place_dead_buffers(&machine->run.place, &manifest->app));
}

/* {"slices": N} runs the sample that far and saves it, and the other keys then change the store.
 * Left alone it is restored exactly. Whatever is restored can be run, and saved again. */
static bool restore_image(struct input input)
{
    static struct machine machine;
    static struct place saved;
    const struct app *app = &sample_manifest()->app;
    const struct unit unit = sample_unit(6);
    const struct image_subject subject = {&machine.run, &unit, &machine.variables, empty_store(),
                                          .most_slept_ms = INT64_MAX};
    json_t *json = input_json(input);
    bool is_changed = false;
    enum image_fate fate;
    struct error err;
    int64_t run_ms = 0;

    if (!json)
        return false;
    machine_start(&machine, sample_manifest(), &unit, 0, app->step_count, 0);
    REQUIRE(machine_run(&machine, (int)(json_integer_at(json, "slices") & 127)));
    save(&subject, 1234);
    saved = machine.run.place;
    const struct hash before = digest_of_live(&machine);
    machine_stop(&machine);
    for (size_t i = 0; i < COUNT_OF(targets); i++)
        is_changed |= overwrite(&subject.store, &targets[i], json_object_get(json, targets[i].key));
    json_decref(json);

    machine_start(&machine, sample_manifest(), &unit, 0, app->step_count, 1);
    REQUIRE_OK(image_restore(&subject, &fate, &run_ms, &err), err);
    const struct hash after = digest_of_live(&machine);
    REQUIRE(is_changed || (fate == IMAGE_RESTORED && run_ms == 1234 &&
                           hash_equal(&before, &after) && machine.run.place.next == saved.next &&
                           place_fraction(&machine.run.place) == place_fraction(&saved)));
    REQUIRE(run_ms >= 0 && run_ms <= DURATION_MAX_MS);
    REQUIRE(fate != IMAGE_UNFIT || store_latest(&subject.store, &(int){0}).sequence == 0);
    if (machine_run(&machine, SLICES))
        save(&subject, run_ms);
    else
        REQUIRE(is_changed);
    machine_stop(&machine);
    return fate == IMAGE_RESTORED;
}

bool fuzz_one(struct input input)
{
    static const struct choice choices[] = {
        {'f', read_shelf}, {'s', read_sealed_shelf}, {'i', restore_image}};

    return input_choose(input, choices, COUNT_OF(choices));
}
