/* Finds and reads the URLs in a project's files, which anyone may have written. Pure. */
#pragma once

#include "common/address.h"

/* Holds nothing of a user name, password, query or fragment. */
struct url {
    const char *scheme; /* http, https, ssh or git */
    struct endpoint to; /* always with a port */
    const char *path; /* "" or from a slash on, with no final one; in letters, digits, %XX and safe
                         punctuation */
    bool is_git;      /* by its spelling */
    bool had_credential;
};

/* Takes prefixes such as "git+", and git's host:path. False for any other scheme, for what is
 * malformed, and for a path that holds a token. */
bool url_parse(const char *text, struct url *url, struct arena *arena);
/* Without the path. */
const char *url_origin(const struct url *url, struct arena *arena);
bool url_is_web(const struct url *url);

/* Which of a file's URLs count, in extended regular expressions. Each may be NULL. */
struct url_context {
    const char *before; /* matches the line up to the URL */
    const char *opens;  /* matches the first line of a block, outside which none counts */
    const char *closes; /* matches the first line after one */
};

/* Appends them as they are written. Lines that are comments have none. */
void urls_find(const char *text, struct url_context context, string_vec *found,
               struct arena *arena);
