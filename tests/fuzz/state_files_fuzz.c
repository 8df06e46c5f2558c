/* Any bytes as each file that Weir keeps in its state, beside the history. A crash can leave any of
 * them damaged. The first byte picks the reader. */
#include "broker/audit/export/cursor.h"
#include "broker/config/trust.h"
#include "broker/git/record.h"
#include "broker/hook/stamp.h"
#include "broker/isolation/trial.h"
#include "broker/mcp/pins.h"
#include "broker/review/changes/baseline.h"
#include "broker/review/git/repository.h"
#include "broker/review/snapshots.h"
#include "broker/review/store.h"
#include "broker/session/registry.h"
#include "broker/view/private_files.h"
#include "common/clock.h"
#include "tests/fuzz/frames.h"
#include "tests/fuzz/served.h"
#include "vm/host/template.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
__typeof__(file_read_opened) __wrap_file_read_opened;
__typeof__(file_replace) __wrap_file_replace;
__typeof__(vm_try) __wrap_vm_try;

static struct workspace workspace;
static bool tried_to_boot;

bool __wrap_file_read_opened(int fd, const char *path, size_t limit, struct buffer *out,
                             struct error *err)
{
    return __wrap_file_read(fd, path, limit, out, err);
}

/* It would wait for the disk. */
bool __wrap_file_replace(const char *path, mode_t mode, struct span bytes, struct error *err)
{
    (void)mode, (void)bytes;
    return fail(err, "cannot write %s", path);
}

bool __wrap_vm_try(const struct machine *machine, struct error *err)
{
    (void)machine;
    tried_to_boot = true;
    return fail(err, "it does not boot");
}

static void read_trust(struct arena *arena)
{
    CLEANUP(trust_free) struct trust trust = {&workspace, arena};
    struct error err;
    require(trust_read_record(&trust, &err));
    require(!trust.damaged || (!trust.recorded.count && trust_differs(&trust)));
}

static bool check_pins(const struct pin_file *file, void *context, struct error *err)
{
    (void)context, (void)err;
    VEC_EACH (pin, &file->pins)
        pin_state_of(file, pin->tool);
    return true;
}

/* With its right hash before it, or the rest would never be read. */
static void read_pins(struct arena *arena)
{
    const char *hash = digest_hex(arena, served, 2 * DIGEST_BYTES);
    cleanup_buffer struct buffer file = {0};
    buffer_put_string(&file, hash);
    buffer_add(&file, served.data, served.size);
    served = buffer_span(&file);
    put_file(pins_folder(&workspace, arena), digest_hex(arena, SPAN(""), 2 * DIGEST_BYTES),
             SPAN(""), arena);
    struct error err;
    require(pins_each(&workspace, check_pins, NULL, &err) || strstr(err.message, "is damaged"));
}

static void check_git_record(const struct git_record *record)
{
    VEC_EACH (config, &record->configs)
        require(strlen(config->entry) + config->text.size + config->copy_text.size < served.size);
}

static void read_git_record(struct arena *arena)
{
    put_file(workspace.state, "git-session-0", served, arena);
    git_record_each_abandoned(&workspace, check_git_record);
}

static void read_review(struct arena *arena)
{
    struct review review;
    struct error err;
    put_file(arena_printf(arena, "%s/" REVIEWS_FOLDER "/a", workspace.state), REVIEW_ABOUT,
             SPAN(""), arena);
    if (review_lock(&review, workspace.state, "a", FAIL_IF_LOCKED, arena, &err)) {
        require(review.layers.count);
        review_close(&review);
    }

    struct baseline baseline;
    baseline_load(&baseline, workspace.state, arena);
    const struct base *base = baseline_find(&baseline, "a");
    require(!baseline.is_dirty && (!base || base->entry.kind < ENTRY_FOLDER));
    baseline_free(&baseline);

    struct repository repository = {&(struct review){"a", workspace.state}, arena, .prefix = "",
                                    .common = workspace.state};
    require(base_load(&repository, &err));
    VEC_EACH (ref, &repository.base)
        require(strlen(ref->name) + strlen(ref->value) < served.size);
}

static void read_cursor(struct arena *arena)
{
    struct cursor cursor;
    struct error err;
    if (cursor_open(&cursor, workspace.state, "history", "a", "", arena, &err))
        require(0 <= cursor.owed && cursor.owed <= cursor.sent.seq);
    cursor_close(&cursor);
}

/* What a session has published or left cannot change its name or state. */
static void read_listings(struct arena *arena)
{
    put_file(workspace.state, REGISTRY_FOLDER "/a/info.json", SPAN(""), arena);
    json_auto_t *entry = registry_find(workspace.state_root, "a");
    struct error err;
    require(entry && !registry_entry_is_alive(entry));
    registry_explain_end(entry, &err);
    require(starts_with(err.message, "the session a "));

    put_file(workspace.state, REVIEW_SNAPSHOTS "/1-a/facts.json", SPAN(""), arena);
    json_auto_t *snapshots = snapshot_list(&(struct review){"a", workspace.state});
    require(json_array_size(snapshots) == 1);
}

/* With the present time before it, or the rest would never be read. */
static void read_private_files(struct arena *arena)
{
    cleanup_buffer struct buffer file = {0};
    buffer_put_int(&file, clock_microseconds(CLOCK_REALTIME));
    buffer_add(&file, served.data, served.size);
    served = buffer_span(&file);
    struct string_list found = {0};
    if (private_files_recall("", &found, arena)) {
        VEC_EACH (path, &found)
            require(strlen(*path) < served.size);
    }
}

/* Each of these spares some work, but only if it is of the subject "a". */
static void read_caches(struct arena *arena)
{
    struct reader reader = {served};
    bool is_of_subject = span_is(reader_bytes(&reader), "a");
    require(!stamp_holds(served) || !reader.failed);

    struct error err;
    tried_to_boot = false;
    bool passes =
        trial_passes(&(struct trial){arena_printf(arena, "%s/trial", workspace.state), "a", 3},
                     BELIEVE_EITHER, NULL, &err);
    require(is_of_subject || (tried_to_boot && !passes));

    put_file(workspace.state, "template", served, arena);
    struct template template = {open(workspace.state, O_PATH), "template"};
    buffer_add_char(&template.key, 'a');
    cleanup_buffer struct buffer state = {0};
    cleanup_fd int saved = template_find(&template, &state);
    require(saved < 0 || is_of_subject);
    template_close(&template);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const words[] = {"", "a", "/a", "weir trust 1", "weir pins 1"};
    static const char *const phrases[] = {
        "{\"seq\":1,\"hash\":\"\",\"owed\":0,\"pruned\":0,\"destination\":\"\"",
        ",\"seq\":",
        ",\"owed\":",
        ",\"hash\":",
        "{\"state\":\"running\",\"name\":1,\"log\":[]",
        "-1",
        "2",
        "}"};
    static void (*const readers[])(struct arena *) = {
        read_trust,  read_pins,   read_git_record, read_review,
        read_caches, read_cursor, read_listings,   read_private_files};
    workspace.root = workspace.state_root = workspace.state = scratch_folder();
    struct span input = {(const char *)data, size};
    void (*reader)(struct arena *) = readers[next_byte(&input) % COUNT_OF(readers)];
    cleanup_arena struct arena arena = {0};
    cleanup_buffer struct buffer file = {0};
    if (reader == read_cursor || reader == read_listings)
        add_phrases(&file, input, phrases, COUNT_OF(phrases));
    else
        next_fields(&input, words, COUNT_OF(words), &file);
    served = buffer_span(&file);
    reader(&arena);
    served = SPAN("");
    return 0;
}
