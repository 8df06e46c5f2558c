#include "broker/probe.h"

#include "common/fault.h"

static struct error first_fault;

void probe_failed(int code, const char *path)
{
    errno = code;
    if (is_fault(code) && !first_fault.code)
        error_set_errno(&first_fault, "cannot examine %s", path);
    errno = code;
}

static int noted(int result, const char *path)
{
    if (result < 0)
        probe_failed(errno, path);
    return result;
}

int probe_stat(const char *path, struct stat *status)
{
    return noted(stat(path, status), path);
}

int probe_lstat(const char *path, struct stat *status)
{
    return noted(lstat(path, status), path);
}

int probe_access(const char *path, int mode)
{
    return noted(access(path, mode), path);
}

DIR *probe_opendir(const char *path)
{
    DIR *listing = opendir(path);
    if (!listing)
        probe_failed(errno, path);
    return listing;
}

const struct dirent *probe_next_entry(DIR *listing)
{
    const struct dirent *entry = next_entry(listing);
    if (!entry)
        probe_failed(errno, "the entries of a folder");
    return entry;
}

bool probe_file_read(const char *path, size_t limit, struct buffer *out)
{
    struct error err;
    if (file_read(AT_FDCWD, path, limit, out, &err))
        return true;
    probe_failed(err.code, path);
    return false;
}

bool probe_path_resolve(struct path_walk *walk, const char *base, const char *path)
{
    struct error err;
    if (path_resolve(walk, base, path, &err))
        return true;
    probe_failed(err.code, path);
    return false;
}

bool probes_were_sound(struct error *err)
{
    if (!first_fault.code)
        return true;
    *err = first_fault;
    first_fault.code = 0;
    return false;
}
