#include "broker/isolation/trial.h"

#include "common/clock.h"
#include "common/file.h"
#include "common/path.h"
#include "common/text/digest.h"
#include "vm/host/programs.h"

enum {
    MAX_FILE_BYTES = 4096
};

enum result {
    UNKNOWN,
    PASSED,
    FAILED,
};

struct trial trial_of(const char *file, const char *image, struct arena *arena)
{
    cleanup_buffer struct buffer subject = {0};
    struct error ignored;
    if (!file_read_boot_id(&subject, &ignored))
        buffer_put_int(&subject, clock_microseconds(CLOCK_REALTIME)); /* which never matches */
    bool is_qemus_own;
    const char *files[] = {"/proc/self/exe", find_qemu(), find_virtiofsd(&is_qemus_own),
                           arena_printf(arena, "%s/" IMAGE_KERNEL, image),
                           arena_printf(arena, "%s/" IMAGE_MODULES, image)};
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        if (files[i])
            file_add_version(AT_FDCWD, files[i], &subject);
    }
    return (struct trial){file, digest_hex(arena, buffer_span(&subject), 32),
                          clock_microseconds(CLOCK_BOOTTIME) / MICROSECONDS_PER_SECOND};
}

static enum result recall(const struct trial *trial, struct error *failure)
{
    cleanup_buffer struct buffer bytes = {0};
    if (!file_read(AT_FDCWD, trial->file, MAX_FILE_BYTES, &bytes, failure))
        return UNKNOWN;
    struct reader reader = {buffer_span(&bytes)};
    const char *subject = reader_string(&reader);
    int64_t time = reader_below(&reader, trial->now + 1);
    bool passed = reader_below(&reader, 2);
    error_set(failure, "%s", reader_string(&reader));
    if (!reader_finished(&reader) || !string_equal(subject, trial->subject))
        return UNKNOWN;
    if (passed)
        return PASSED;
    return trial->now - time < TRIAL_FAILURE_SECONDS ? FAILED : UNKNOWN;
}

static void remember(const struct trial *trial, const struct error *failure)
{
    cleanup_arena struct arena arena = {0};
    cleanup_buffer struct buffer bytes = {0};
    buffer_put_string(&bytes, trial->subject);
    buffer_put_int(&bytes, trial->now);
    buffer_put_int(&bytes, !failure);
    buffer_put_string(&bytes, failure ? failure->message : "");
    struct error ignored;
    if (!make_directories(path_parent(&arena, trial->file), 0700, &ignored) ||
        !file_replace(trial->file, 0600, buffer_span(&bytes), &ignored))
        unlink(trial->file);
}

bool trial_passes(const struct trial *trial, enum trial_belief belief,
                  const struct machine *machine, struct error *err)
{
    enum result known = belief == BELIEVE_NOTHING ? UNKNOWN : recall(trial, err);
    if (known == PASSED)
        return true;
    if (known == FAILED && belief == BELIEVE_EITHER) {
        error_append(err, "; `weir doctor` tries again");
        return false;
    }
    bool passed = vm_try(machine, err);
    remember(trial, passed ? NULL : err);
    return passed;
}
