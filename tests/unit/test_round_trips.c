/* What is written reads back the same, and what is then damaged is refused. All is from fixed
 * seeds. */
#include <fcntl.h>
#include <sodium.h>
#include <string.h>
#include <unistd.h>

#include "agent/work/shelf.h"
#include "common/file.h"
#include "common/link.h"
#include "tests/fuzz/dice.h"
#include "tests/unit/support.h"

#define ROUNDS 300
#define MOST_ITEMS 4

/* Every size is as likely as every other, and so are the ends. */
static int64_t number_up_to(struct dice *dice, int64_t most)
{
    const int64_t number = (int64_t)(dice_next(dice) >> 1 >> dice_below(dice, 64));

    return LESSER(number, most);
}

static const char *awkward_text(struct dice *dice, char *text, size_t size)
{
    static const char *const pieces[] = {"a",          "\"", "\\", " ",  "é",
                                         "\U0001f600", "}",  ",",  "%s", "/"};

    text[0] = '\0';
    for (size_t used = 0; used + 5 < size && dice_below(dice, 12); used = strlen(text))
        text_copy_printable(text + used, size - used, DICE_PICK(dice, pieces));
    return text;
}

static struct link random_link(struct dice *dice)
{
    static const char *const hosts[] = {"lull.example", "a-b.c_d.example", "192.0.2.7",
                                        "[2001:db8::1]"};
    static const char *const paths[] = {"", "/lull", "/a/b.c"};
    struct link link = {.root.algorithm = {'E', 'd'}, .serial = number_up_to(dice, INT64_MAX)};
    const char *host = DICE_PICK(dice, hosts), *path = DICE_PICK(dice, paths);
    const int port = (int)dice_below(dice, 65535) + 1;
    struct text token = {0};
    struct hash secret;
    struct error err;

    assert_true(url_parse(word_printf("https://%s:%d%s", host, port, path).text, &link.url, &err));
    assert_int_equal(link.url.port, port);
    dice_fill(dice, link.root.id, sizeof link.root.id);
    dice_fill(dice, link.root.key, sizeof link.root.key);
    link.has_pin = dice_below(dice, 2);
    dice_fill(dice, &link.pin, link.has_pin * sizeof link.pin);
    dice_fill(dice, &secret, sizeof secret);
    base64_add(&token, &secret, dice_below(dice, 2) * sizeof secret, BASE64_URL);
    text_copy_printable(link.token, sizeof link.token, text_string(&token));
    text_free(&token);
    return link;
}

static void links_read_back_whole_and_never_in_part(void **state)
{
    struct dice dice = {1};

    (void)state;
    for (int round = 0; round < ROUNDS; round++) {
        const struct link link = random_link(&dice);
        struct text text = {0};
        struct link again;
        struct error err;

        link_add(&text, &link);
        if (!link_parse(text.bytes, &again, &err))
            fail_msg("%s: %s", text.bytes, err.message);
        assert_string_equal(again.url.text, link.url.text);
        assert_string_equal(again.token, link.token);
        assert_memory_equal(&again.root, &link.root, sizeof link.root);
        assert_memory_equal(&again.pin, &link.pin, sizeof link.pin);
        assert_true(again.serial == link.serial && again.has_pin == link.has_pin);
        while (text.size > 0) {
            text.bytes[--text.size] = '\0';
            if (link_parse(text.bytes, &again, &err))
                fail_msg("%s was accepted", text.bytes);
        }
        text_free(&text);
    }
}

/* Takes over the text. */
static json_t *received(struct text *text)
{
    struct error err;
    json_t *json;

    if (!json_parse(text->bytes, text->size, &json, &err))
        fail_msg("%s: %s", text->bytes, err.message);
    text_free(text);
    return json;
}

static void make_device(struct dice *dice, int index, struct device_request *request,
                        struct hash *refused)
{
    struct device *device = &request->device;

    text_copy_printable(device->id, sizeof device->id, word_printf("GPU-%d", index).text);
    awkward_text(dice, device->model, sizeof device->model);
    device->memory_bytes = number_up_to(dice, INT64_MAX);
    device->kind = dice_below(dice, 2) ? DEVICE_CUDA : DEVICE_CPU;
    if (device->kind == DEVICE_CPU) {
        awkward_text(dice, device->machine, sizeof device->machine);
    } else {
        device->arch = (int)number_up_to(dice, INT32_MAX);
        device->driver = (int)number_up_to(dice, INT32_MAX);
    }
    request->want_ms = number_up_to(dice, DURATION_MAX_MS);
    request->want_tasks = (int)number_up_to(dice, INT32_MAX);
    request->refused = refused;
    request->refused_count = (int)dice_below(dice, MOST_ITEMS + 1);
}

static void make_report(struct dice *dice, struct report *report, json_t *outputs)
{
    report->task = 1 + number_up_to(dice, ID_MAX - 1);
    report->outcome = dice_below(dice, 3);
    if (report->outcome != OUTCOME_DONE) {
        awkward_text(dice, report->message, sizeof report->message);
        return;
    }
    dice_fill(dice, &report->digest, sizeof report->digest);
    report->run_ms = number_up_to(dice, DURATION_MAX_MS);
    report->outputs = outputs;
}

static void assert_same_request(const struct sync_request *a, const struct sync_request *b)
{
    assert_true(a->number == b->number && a->bundle_formats == b->bundle_formats);
    assert_string_equal(a->version, b->version);
    assert_true(a->device_count == b->device_count && a->report_count == b->report_count &&
                a->held_count == b->held_count);
    for (int i = 0; i < a->device_count; i++) {
        const struct device_request *x = &a->devices[i], *y = &b->devices[i];

        assert_memory_equal(&x->device, &y->device, offsetof(struct device, driver));
        assert_true(x->device.driver == y->device.driver &&
                    x->device.memory_bytes == y->device.memory_bytes);
        /* It travels in seconds, and is rounded up. */
        assert_in_range(y->want_ms, x->want_ms, x->want_ms + 1);
        assert_true(x->want_tasks == y->want_tasks && x->refused_count == y->refused_count);
        assert_memory_equal(x->refused, y->refused, x->refused_count * sizeof *x->refused);
    }
    for (int i = 0; i < a->report_count; i++) {
        const struct report *x = &a->reports[i], *y = &b->reports[i];

        assert_true(x->task == y->task && x->outcome == y->outcome && x->run_ms == y->run_ms);
        assert_true(hash_equal(&x->digest, &y->digest) &&
                    (!x->outputs || json_equal(x->outputs, y->outputs)));
        assert_string_equal(x->message, y->message);
    }
    for (int i = 0; i < a->held_count; i++)
        assert_true(sync_request_holds(b, a->held[i]));
}

static void sync_requests_read_back_the_same(void **state)
{
    json_t *outputs = support_json("{'sum': {'data': 'AAAA'}}");
    struct dice dice = {2};

    (void)state;
    for (int round = 0; round < ROUNDS; round++) {
        struct device_request devices[MOST_ITEMS] = {0};
        struct report reports[MOST_ITEMS] = {0};
        struct hash refused[MOST_ITEMS];
        int64_t held[MOST_ITEMS];
        struct sync_request again, request = {.devices = devices, .reports = reports, .held = held};
        struct text text = {0};
        struct error err;

        request.number = 1 + number_up_to(&dice, ID_MAX - 1);
        request.bundle_formats = (uint32_t)dice_next(&dice) & ~1U;
        awkward_text(&dice, request.version, sizeof request.version);
        dice_fill(&dice, refused, sizeof refused);
        while (request.device_count < MOST_ITEMS && dice_below(&dice, 4)) {
            make_device(&dice, request.device_count, &devices[request.device_count], refused);
            request.device_count++;
        }
        while (request.report_count < MOST_ITEMS && dice_below(&dice, 4))
            make_report(&dice, &reports[request.report_count++], outputs);
        while (request.held_count < MOST_ITEMS && dice_below(&dice, 4))
            held[request.held_count++] = 1 + number_up_to(&dice, ID_MAX - 1);
        json_t *sent = sync_request_to_json(&request);
        json_add_text(&text, sent);
        json_t *json = received(&text);
        if (!sync_request_from_json(json, &again, &err))
            fail_msg("round %d: %s", round, err.message);
        assert_same_request(&request, &again);
        arena_free(&again.arena);
        json_decref(sent);
        json_decref(json);
    }
    json_decref(outputs);
}

/* Neighbours often share a device, a batch or a bundle, since the writer has a short cut for that.
 */
static void make_lease(struct dice *dice, struct lease *lease, char names[2][NAME_BYTES])
{
    lease->task = 1 + number_up_to(dice, ID_MAX - 1);
    lease->device = names[dice_below(dice, 2)];
    lease->batch = names[dice_below(dice, 2)];
    lease->bundle.bytes[31] = (unsigned char)dice_below(dice, 2);
    lease->unit_number = number_up_to(dice, INT64_MAX);
    lease->estimate_ms = number_up_to(dice, DURATION_MAX_MS);
    lease->spec = "{\"params\":{\"n\":5}}";
}

static void assert_same_reply(const struct sync_reply *a, const struct sync_reply *b)
{
    assert_true(a->last_number == b->last_number && a->generation == b->generation &&
                a->renew_ms == b->renew_ms && a->more == b->more);
    assert_true(a->lease_count == b->lease_count && a->answer_count == b->answer_count &&
                a->cancelled_count == b->cancelled_count);
    assert_memory_equal(a->cancelled, b->cancelled, a->cancelled_count * sizeof *a->cancelled);
    for (int i = 0; i < a->lease_count; i++) {
        const struct lease *x = &a->leases[i], *y = &b->leases[i];

        assert_true(x->task == y->task && x->unit_number == y->unit_number &&
                    x->estimate_ms == y->estimate_ms && hash_equal(&x->bundle, &y->bundle));
        assert_string_equal(x->device, y->device);
        assert_string_equal(x->batch, y->batch);
        assert_int_equal(json_integer_at(json_object_get(y->values, "params"), "n"), 5);
    }
    for (int i = 0; i < a->answer_count; i++) {
        const struct report_answer *x = &a->answers[i], *y = &b->answers[i];

        assert_true(x->task == y->task && x->answer == y->answer);
        assert_true(x->detail ? y->detail && text_equal(x->detail, y->detail) : !y->detail);
    }
}

static void sync_replies_read_back_the_same(void **state)
{
    struct dice dice = {3};

    (void)state;
    for (int round = 0; round < ROUNDS; round++) {
        struct report_answer answers[MOST_ITEMS] = {0};
        struct lease leases[MOST_ITEMS] = {0};
        int64_t cancelled[MOST_ITEMS];
        struct sync_reply again,
            reply = {.answers = answers, .leases = leases, .cancelled = cancelled};
        char names[2][NAME_BYTES];
        struct text text = {0};
        struct error err;

        awkward_text(&dice, names[0], NAME_BYTES);
        awkward_text(&dice, names[1], NAME_BYTES);
        reply.last_number = number_up_to(&dice, ID_MAX);
        reply.generation = number_up_to(&dice, ID_MAX);
        reply.renew_ms = number_up_to(&dice, DURATION_MAX_MS);
        reply.more = dice_below(&dice, 2);
        while (reply.lease_count < MOST_ITEMS && dice_below(&dice, 4))
            make_lease(&dice, &leases[reply.lease_count++], names);
        while (reply.answer_count < MOST_ITEMS && dice_below(&dice, 4)) {
            struct report_answer *answer = &answers[reply.answer_count++];

            answer->task = 1 + number_up_to(&dice, ID_MAX - 1);
            answer->answer = dice_below(&dice, ANSWER_NEEDS_FILE + 1);
            answer->detail = dice_below(&dice, 2) ? names[0] : NULL;
        }
        while (reply.cancelled_count < MOST_ITEMS && dice_below(&dice, 4))
            cancelled[reply.cancelled_count++] = 1 + number_up_to(&dice, ID_MAX - 1);
        sync_reply_add_text(&text, &reply);
        json_t *json = received(&text);
        if (!sync_reply_from_json(json, &again, &err))
            fail_msg("round %d: %s", round, err.message);
        assert_same_reply(&reply, &again);
        sync_reply_free(&again);
        json_decref(json);
    }
}

static void flip(void *bytes, size_t bit)
{
    ((unsigned char *)bytes)[bit / 8] ^= 1U << bit % 8;
}

/* The first line is the untrusted comment, which nothing covers. */
static void no_signature_passes_with_one_bit_flipped(void **state)
{
    struct text message = {0}, signature = {0};
    struct secret_key secret = {.id = "12345678"};
    struct public_key key;
    struct error err;

    (void)state;
    crypto_sign_seed_keypair(key.key, secret.key, (unsigned char[crypto_sign_SEEDBYTES]){1});
    key = minisign_public_of(&secret);
    text_add_string(&message, "{\"a\": 1}");
    minisign_sign(&secret, &message, "a comment", &signature);
    /* libsodium by itself takes other bytes for this digit. */
    assert_non_null(strchr(signature.bytes, '/'));
    const size_t covered_at = strcspn(signature.bytes, "\n");
    const struct {
        void *bytes;
        size_t size;
    } parts[] = {{signature.bytes + covered_at, signature.size - covered_at},
                 {message.bytes, message.size},
                 {key.id, sizeof key.id},
                 {key.key, sizeof key.key}};

    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        assert_true(minisign_verify(&key, "it", &message, &signature, &err));
        for (size_t bit = 0; bit < 8 * parts[i].size; bit++) {
            flip(parts[i].bytes, bit);
            if (minisign_verify(&key, "it", &message, &signature, &err))
                fail_msg("bit %zu of part %zu went unnoticed", bit, i);
            flip(parts[i].bytes, bit);
        }
    }
    text_free(&message);
    text_free(&signature);
}

static void shelve_one(struct dice *dice, const struct store *store)
{
    static unsigned char half[CHECKPOINT_PLACE_BYTES];
    const struct shelved shelved = {{7, NULL, "batch", .values = support_json("{'params': {}}")},
                                    {"cpu", DEVICE_CPU, .model = "CPU"},
                                    {1, sizeof half, 1000, 0.5}};
    struct error err;

    dice_fill(dice, half, sizeof half);
    assert_true(file_write_at(store->fd, &(struct store_header){.marks = {shelved.mark}},
                              sizeof(struct store_header), 0));
    assert_true(file_write_at(store->fd, half, sizeof half, store_half_offset(store, 0)));
    assert_true(shelf_write(".", &shelved, store, 0, &err));
    assert_true(
        file_write_at(store->fd, &(struct store_header){0}, sizeof(struct store_header), 0));
    json_decref(shelved.lease.values);
}

/* Every bit of the line and of both hashes, and one in a hundred or so of those between. */
static void no_checkpoint_passes_with_one_bit_flipped(void **state)
{
    struct dice dice = {4};
    struct text file = {0};
    struct store store;
    struct error err;

    (void)state;
    assert_true(store_create(&store, STORE_ALIGNMENT, &err));
    shelve_one(&dice, &store);
    assert_true(file_read("checkpoints/7", MIB, &file, &err));
    const size_t half_end = 8 * (file.size - sizeof(struct hash));
    const size_t half_start = half_end - 8 * CHECKPOINT_PLACE_BYTES;
    const int fd = open("checkpoints/7", O_WRONLY | O_CLOEXEC);

    for (size_t bit = 0; bit < 8 * file.size; bit++) {
        if (bit > half_start && bit < half_end - 1 && dice_below(&dice, 100))
            continue;
        char byte = file.bytes[bit / 8];
        flip(&byte, bit % 8);
        assert_true(file_write_at(fd, &byte, 1, (int64_t)(bit / 8)));
        if (shelf_read(".", 7, &store, &err) || store_latest(&store, &(int){0}).sequence)
            fail_msg("bit %zu went unnoticed", bit);
        assert_int_equal(err.code, ERR_INVALID);
        assert_true(file_write_at(fd, file.bytes + bit / 8, 1, (int64_t)(bit / 8)));
    }
    assert_true(shelf_read(".", 7, &store, &err));
    close(fd);
    store_destroy(&store);
    text_free(&file);
}

RUN_TESTS(cmocka_unit_test(links_read_back_whole_and_never_in_part),
          cmocka_unit_test(sync_requests_read_back_the_same),
          cmocka_unit_test(sync_replies_read_back_the_same),
          cmocka_unit_test(no_signature_passes_with_one_bit_flipped),
          cmocka_unit_test(no_checkpoint_passes_with_one_bit_flipped))
