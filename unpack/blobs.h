/* The files of an OCI layout or of what `docker save` writes. */
#pragma once

#include <jansson.h>

#include "common/arena.h"

struct blob {
    const char *path;   /* in the folder, which neither it nor a link can leave */
    const char *digest; /* NULL if none is known */
};

struct blob blob_with_digest(const char *digest, struct arena *arena);
/* Takes the digest from the name, if that is one. */
struct blob blob_at(const char *path, struct arena *arena);

/* Sets `*has` if there is such an entry, and else leaves it. */
bool folder_look_for(int folder, const char *name, bool *has, struct error *err) MUST_CHECK;
/* Opens a regular file. */
int blob_open(int folder, struct blob blob, struct error *err);
/* Checks all of the file against the digest, and leaves its position alone. */
bool blob_verify(int fd, struct blob blob, struct error *err) MUST_CHECK;
json_t *blob_read_json(int folder, struct blob blob, struct error *err);
