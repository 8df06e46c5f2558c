#include "vm/host/template.h"

#include <stdio.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/sendfile.h>

#include "common/clock.h"
#include "common/file.h"
#include "common/text/digest.h"
#include "shell-shim/process/inspect.h"

enum {
    PAGE_BYTES = 4096,
    MAX_TRAILER_BYTES = 128 << 20,
};

void template_open(struct template *template, const struct machine *machine)
{
    *template = (struct template){-1, .memory_bytes = machine->memory_bytes};
    if (!machine->templates)
        return;
    cleanup_arena struct arena arena = {0};
    snprintf(template->name, sizeof template->name, "%s-%lldM-%d-%s",
             machine->accel == ACCEL_KVM ? "kvm" : "tcg", (long long)machine->memory_bytes >> 20,
             machine->cpus, digest_hex(&arena, span_of(machine->image), 8));
    struct error ignored;
    if (file_read_boot_id(&template->key, &ignored) &&
        make_directories(machine->templates, 0700, &ignored))
        template->folder = open(machine->templates, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

void template_close(struct template *template)
{
    close_fd(&template->folder);
    buffer_free(&template->key);
}

int template_find(const struct template *template, struct buffer *state)
{
    cleanup_fd int saved = openat(template->folder, template->name, O_RDONLY | O_CLOEXEC);
    cleanup_buffer struct buffer trailer = {0};
    struct error ignored;
    if (saved < 0 || lseek(saved, template->memory_bytes, SEEK_SET) < 0 ||
        !fd_read_all(saved, MAX_TRAILER_BYTES, &trailer, &ignored))
        return -1;
    struct reader reader = {buffer_span(&trailer)};
    struct span key = reader_bytes(&reader), found = reader_bytes(&reader);
    time_t seal = reader_int(&reader);
    struct stat status;
    if (!reader_finished(&reader) || !span_equal(key, buffer_span(&template->key)) ||
        fstat(saved, &status) < 0 || status.st_mtime != seal)
        return -1;
    buffer_add(state, found.data, found.size);
    return take_fd(&saved);
}

/* Moves `*start` on to the next bytes of memory that are not a hole. Returns how many there are. */
static off_t next_extent(const struct template *template, int fd, off_t *start)
{
    *start = lseek(fd, *start, SEEK_DATA);
    return *start < 0 || *start >= template->memory_bytes
               ? 0
               : MIN(lseek(fd, *start, SEEK_HOLE), template->memory_bytes) - *start;
}

bool template_load_memory(const struct template *template, int saved, int memory, struct error *err)
{
    for (off_t at = 0, size; (size = next_extent(template, saved, &at));) {
        if (lseek(memory, at, SEEK_SET) < 0 || sendfile(memory, saved, &at, size) <= 0)
            return fail_errno(err, "cannot load the template");
    }
    return true;
}

static bool is_blank(const char *page)
{
    return page[0] == 0 && memcmp(page, page + 1, PAGE_BYTES - 1) == 0;
}

static bool write_used_pages(int saved, const char *memory, off_t at, off_t end, struct error *err)
{
    for (off_t next = at; at < end; at = next += PAGE_BYTES) {
        while (next < end && !is_blank(memory + next))
            next += PAGE_BYTES;
        if (next > at && (lseek(saved, at, SEEK_SET) < 0 ||
                          !fd_write_all(saved, (struct span){memory + at, next - at}, err)))
            return fail_errno(err, "cannot write the guest's memory");
    }
    return true;
}

static bool write_memory(const struct template *template, int saved, int memory, struct error *err)
{
    char *bytes = mmap(NULL, template->memory_bytes, PROT_READ, MAP_SHARED, memory, 0);
    if (bytes == MAP_FAILED)
        return fail_errno(err, "cannot read the guest's memory");
    bool written = true;
    for (off_t at = 0, size; written && (size = next_extent(template, memory, &at)); at += size)
        written = write_used_pages(saved, bytes, at, at + size, err);
    munmap(bytes, template->memory_bytes);
    return written;
}

static void remove_from_earlier_boots(int folder)
{
    time_t booted = (clock_microseconds(CLOCK_REALTIME) - clock_microseconds(CLOCK_BOOTTIME)) /
                    MICROSECONDS_PER_SECOND;
    cleanup_dir DIR *listing = fdopendir(openat(folder, ".", O_RDONLY | O_CLOEXEC));
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        struct stat status;
        if ((starts_with(entry->d_name, "kvm-") || starts_with(entry->d_name, "tcg-")) &&
            fstatat(folder, entry->d_name, &status, 0) == 0 && status.st_mtime < booted)
            unlinkat(folder, entry->d_name, 0);
    }
}

bool template_save(const struct template *template, int memory, struct span state,
                   struct error *err)
{
    remove_from_earlier_boots(template->folder);
    cleanup_buffer struct buffer trailer = {0};
    buffer_put_bytes(&trailer, buffer_span(&template->key));
    buffer_put_bytes(&trailer, state);
    struct timespec seal = {time(NULL) - 2}; /* which no later write can stamp */
    buffer_put_int(&trailer, seal.tv_sec);
    cleanup_fd int saved = openat(template->folder, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
    if (saved < 0 || lseek(saved, template->memory_bytes, SEEK_SET) < 0)
        return fail_errno(err, "cannot create a file");
    if (!fd_write_all(saved, buffer_span(&trailer), err) ||
        !write_memory(template, saved, memory, err))
        return false;
    if (futimens(saved, (struct timespec[]){seal, seal}) < 0)
        return fail_errno(err, "cannot date the file");

    unlinkat(template->folder, template->name, 0);
    /* Another session may have just saved one. */
    return linkat(AT_FDCWD, own_fd_path(saved).text, template->folder, template->name,
                  AT_SYMLINK_FOLLOW) == 0 ||
           errno == EEXIST || fail_errno(err, "cannot name the file");
}
