/* What a request asks for, as rules see it. Pure. */
#pragma once

#include "net-gateway/http/message.h"

struct target {
    const char *path;  /* decoded, with no dot segment or doubled slash; arbitrary bytes */
    const char *query; /* after the "?", with letters, digits and -._~ decoded */
};

/* Checks that the request names only the endpoint that was dialled, and that every server would
 * read its path as it is judged. Rewrites `request->target` to what is to be sent, which differs
 * only by having no scheme, host or dot segments, and gives it an `authority` if it had none.
 * On failure, made with fail_http, `target` still has something to record. */
bool target_resolve(struct request *request, const char *scheme, struct endpoint dialled,
                    struct target *target, struct arena *arena, struct error *err) MUST_CHECK;

/* Decodes a path, or a part of one, and merges its doubled slashes. */
const char *judged_path(struct span sent, struct arena *arena);

/* Appends `text` with each %XX decoded. A % that starts none stays. */
void percent_decode(struct buffer *out, struct span text);
/* Appends `bytes` with all but letters, digits, -._~ and `spared` as %XX. */
void percent_encode(struct buffer *out, struct span bytes, const char *spared);
